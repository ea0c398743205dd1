"""From the last release's service and package to these, with LangBot running throughout."""

import json
import re

import pytest

from tests.peers.langbot.application import PLUGIN, until
from tests.peers.langbot.models import Recorded, obey
from tests.peers.langbot.platforms import HttpBot
from tests.support.build import CUBBY, Cubby
from tests.support.released import released


@pytest.fixture
def serve_with(langbot, box_service, runner, package):
    """Restarts the service as another build. It ends as this one, with this package installed."""

    def restart(program, state):
        box_service.stop()
        until(lambda: not langbot.box_is_available(), "LangBot to miss its runtime")
        box_service.cubby, box_service.state = Cubby(program, langbot.folder), state
        box_service.start()
        until(langbot.box_is_available, "LangBot to find its runtime again")

    yield restart
    if box_service.cubby.program != CUBBY:
        restart(CUBBY, box_service.state)
    if "skill-publishers" not in json.dumps(langbot.runner_form(runner)):
        langbot.upload(package)


def test_chats_find_their_files_after_the_upgrade(
    langbot, website, box_service, serve_with, package, add_target, cubby
):
    def box(verb, *words):
        return cubby.run("box", verb, "--state", state, *words).stdout

    old, state = released() / "build", langbot.folder / "upgraded"
    serve_with(old / "bin/cubby", state)
    langbot.uninstall(PLUGIN)
    langbot.upload(old / "cubby-agent.lbpkg")
    target = add_target(Recorded(obey))
    first, second = HttpBot(langbot, website, target), HttpBot(langbot, website, target)
    owner, sharers = first.chat("own"), [first.chat("shared"), second.chat("shared")]
    owner.ask("$ echo made > note; ln -s note link; echo home > ~/kept", [("sent.txt", b"sent")])
    sharers[0].ask("$ echo first > ours")
    assert sharers[1].ask("$ echo second >> ours; cat ours").text == "first\nsecond"
    first.chat("moved").ask("$ echo moved > note")

    serve_with(CUBBY, state)
    assert owner.ask("$ cat note").text == "made"
    langbot.upload(package)

    # With several bots, a chat gets its box by having history from before.
    newcomer = second.chat("own")
    assert newcomer.ask("$ ls").text == "nothing"
    assert owner.ask("$ cat link ~/kept inbox/*/sent.txt").text == "made\nhome\nsent"
    assert newcomer.ask("$ ls").text == "nothing"
    assert re.search(
        rf"cubby box assign \w+ '{second.uuid}:person_own'", box_service.log.read_text()
    )

    # A box that two bots shared stays whole with one of them, until the operator says otherwise.
    assert sharers[0].ask("$ cat ours").text == "first\nsecond"
    assert sharers[1].ask("$ ls; echo newer > mine").text == "nothing"
    box("assign", f"{first.uuid}:person_shared", f"{second.uuid}:person_shared")
    assert sharers[1].ask("$ cat ours replaced-*/mine").text == "first\nsecond\nnewer"
    assert sharers[0].ask("$ ls").text == "nothing"

    # The only bot needs no history.
    assert box("exec", "person_moved", "cat note") == "moved\n"
    for bot in langbot.api("GET", "platform/bots")["bots"]:
        langbot.api("DELETE", f"platform/bots/{bot['uuid']}")
    assert HttpBot(langbot, website, target).chat("moved").ask("$ cat note").text == "moved"
    assert box("exec", "langbot/person_moved", "cat note") == "moved\n"
