"""A company's CRM as the bot's MCP server, on the real Synapse."""

import json

import pytest

from tests.support.bot import Bot
from tests.support.mcp_chat import TOKEN, CrmOverHttp, crm_over_stdio, tools_of

pytestmark = pytest.mark.on("matrix")


def test_the_bot_uses_the_crm_s_server(cubby, world, model):
    member, other = world.person("member"), world.person("other")
    private, group = world.private(member), world.group(other, member)

    def ask(chat, person, order, wanted):
        world.say(chat, person, f"<<{order}>>", mention=chat is group)
        return world.wait_text(chat, wanted).text

    with CrmOverHttp() as http:
        remote = {
            "servers": {"billing": http.entry("events/mcp"), "new": http.entry("stateless/mcp")}
        }
        (cubby.home / "more.json").write_text("\ufeff// Pasted.\r\n" + json.dumps(remote))
        servers = {"crm": crm_over_stdio(), "wiki": {"command": "./gone", "autoApprove": []}}
        bot = Bot(
            cubby, model, world.entry(allow=["*"]), env={"CRM_TOKEN": TOKEN}, mcpServers=servers,
            mcp="more.json",
            scopes={"sales": {"people": [member.id], "tools": ["crm/add", "wiki"]}},
        )  # fmt: skip
        with bot:
            checked = cubby.run("bot", "check", *bot.flags, env=bot.env, check=False)
            assert checked.returncode == 1
            for words in ("crm has 9 tools: search, add", "billing has 9", "./gone cannot be run"):
                assert words in checked.stdout
            while (
                not {"crm__add", "billing__add", "new__add"} <= tools_of(model.requests[-1]).keys()
            ):
                ask(private, member, f"say Try {len(model.requests)}", f"Try {len(model.requests)}")
            assert model.saw('server "wiki" is down') and model.saw("Search before you add")

            ask(private, member, 'call crm__add {"customer":{"company":"New","seats":3}}', "Ran: 2")
            ask(group, other, 'call crm__search {"words":"New"}', "New has 3 seats")
            assert "crm__add" not in tools_of(model.requests[-1])
            assert "wiki" not in str(model.requests[-1])
            start = ask(private, member, "call crm__export", "/workspace/mcp/crm")
            assert "customer-1,1" in start and "customer-19999" not in start
            ask(private, member, "run tail -n1 mcp/crm__export.txt", "customer-19999,19999")
            ask(group, other, "run ls mcp/crm__export.txt", "No such file")
            ask(private, member, "call billing__sync", "the key [hidden] was refused")

            # One chat's call does not hold up another's, and /stop reaches the server.
            for name in ("crm", "billing", "new"):
                caller, watcher = world.person(f"{name}-caller"), world.person(f"{name}-watcher")
                calling, watching = world.private(caller), world.private(watcher)
                world.say(calling, caller, f"<<call {name}__wait>>")
                ask(watching, watcher, f'call {name}__until {{"state":"waiting"}}', "was waiting")
                world.say(calling, caller, "/stop")
                ask(watching, watcher, f'call {name}__until {{"state":"cancelled"}}', "cancelled.")
    assert TOKEN not in bot.log + checked.stdout + str(model.requests)
    for path in bot.state.rglob("*"):
        assert not path.is_file() or TOKEN.encode() not in path.read_bytes()
