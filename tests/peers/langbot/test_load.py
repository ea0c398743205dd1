"""Many chats at once, and many runs in one worker."""

import threading

from tests.peers.langbot.models import Recorded, run

CHATS = 20


def test_twenty_chats_at_once_each_get_their_own_answer_from_their_own_box(http_bot):
    everyone = threading.Barrier(CHATS)

    def respond(request):
        if request.result:
            return request.result["stdout"].strip()
        everyone.wait(120)
        return run(f"echo {request.dialogue[-1][1]} >> /workspace/mine; cat /workspace/mine")

    bot = http_bot(Recorded(respond))
    chats = [bot.chat() for _ in range(CHATS)]
    for chat in chats:
        chat.send(chat.id)
    assert [chat.reply().text for chat in chats] == [chat.id for chat in chats]


def test_the_workers_memory_is_flat_over_200_runs(http_bot, worker):
    bot = http_bot(Recorded(lambda request: request.dialogue[-1][1][:12]), {"box-enabled": False})

    def rounds(count):
        for _ in range(count):
            chats = [bot.chat() for _ in range(5)]
            for chat in chats:
                chat.send(chat.id + " filler" * 4000)
            assert [chat.reply().text for chat in chats] == [chat.id for chat in chats]
        return worker.memory_bytes(), worker.descriptors()

    # A run holds several copies of its 28 kB message: keeping just one would cost 4.5 MB.
    early, late = rounds(8), rounds(32)
    assert late[0] - early[0] < 2 << 20
    assert late[1] <= early[1]
