"""Many chats at once, and many runs in one worker."""

import threading
from concurrent.futures import ThreadPoolExecutor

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
    bot = http_bot(model, {"timeout": 600})
    chats = [bot.chat() for _ in range(CHATS)]
    with ThreadPoolExecutor(CHATS) as senders:
        list(senders.map(lambda chat: chat.send(chat.id), chats))
    until(lambda: len(model.requests) >= 2 * CHATS, "every chat's command to run", timeout=280)
    assert [chat.reply().text for chat in chats] == [chat.id for chat in chats]


def test_the_workers_memory_is_flat_over_200_runs(langbot, add_target, worker):
    """LangBot spends a third as long on an Agent's debug run as on a bot's."""
    model = Recorded(lambda request: request.dialogue[-1][1].split()[0])
    agent = add_target(model, kind="agent")["target_uuid"]

    def ask(number):
        event = {"text": f"run{number}" + " filler" * 2800, "conversation_id": f"c{number}"}
        assert langbot.api("POST", f"agents/{agent}/debug", event)["final_text"] == f"run{number}"

    # Core is the slowest part, and three runs at a time keep it busy.
    with ThreadPoolExecutor(3) as senders:
        list(senders.map(ask, range(40)))
        memory_bytes, descriptors = worker.memory_bytes(), worker.descriptors()
        list(senders.map(ask, range(40, 200)))
    # A run holds several copies of its 20 kB message. Keeping just one would cost 3 MB.
    assert worker.memory_bytes() - memory_bytes < 2 << 20
    until(lambda: worker.descriptors() <= descriptors, "the last run's descriptors to close", 10)
