"""What the requests cost that LangBot sends on."""

from tests.support import request_cost
from tests.support.model_server import in_order


def test_requests_are_small_and_begin_with_the_one_before(http_bot):
    answer, bodies = in_order(*request_cost.replies()), []
    chat = http_bot(lambda body: bodies.append(body) or answer(body)).chat()
    for message, name in request_cost.TURNS:
        assert chat.ask(message, [(name, request_cost.SALES)]).files == [(name, request_cost.SALES)]
    print(request_cost.cost(bodies))
    request_cost.check(bodies)
