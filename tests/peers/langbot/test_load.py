"""Many chats at once, and many runs in one worker."""

import threading

from tests.peers.langbot.application import until
from tests.peers.langbot.models import Recorded, run

CHATS = 20


def test_twenty_chats_at_once_each_get_their_own_answer_from_their_own_box(http_bot):
    everyone = threading.Barrier(CHATS)

    def respond(request):
        if request.result:
            return request.result["stdout"].strip()
        everyone.wait(280)
        return run(f"echo {request.dialogue[-1][1]} >> /workspace/mine; cat /workspace/mine")

    model = Recorded(respond)
    bot = http_bot(model)
    chats = [bot.chat() for _ in range(CHATS)]
    # One after another, since a burst can outlast the lock timeout of LangBot's SQLite.
    for count, chat in enumerate(chats, 1):
        chat.send(chat.id)
        until(lambda count=count: len(model.requests) >= count, "a chat to reach the model")
    assert [chat.reply().text for chat in chats] == [chat.id for chat in chats]


def test_the_workers_memory_is_flat_over_200_runs(langbot, add_target, worker):
    """LangBot spends a third as long on an Agent's debug run as on a bot's."""
    model = Recorded(lambda request: request.dialogue[-1][1].split()[0])
    agent = add_target(model, kind="agent")["target_uuid"]

    def after(numbers):
        for number in numbers:
            event = {"text": f"run{number}" + " filler" * 2800, "conversation_id": f"c{number}"}
            assert (
                langbot.api("POST", f"agents/{agent}/debug", event)["final_text"] == f"run{number}"
            )
        return worker.memory_bytes(), worker.descriptors()

    # A run holds several copies of its 20 kB message. Keeping just one would cost 3 MB.
    early, late = after(range(40)), after(range(40, 200))
    assert late[0] - early[0] < 2 << 20
    assert late[1] <= early[1]
