"""A plain client for OpenEnv's websocket, repairs for `devops`, and a tiny environment."""

import json
import re

from websockets.sync.client import connect


class Refused(Exception):
    def __init__(self, data):
        super().__init__(data["message"])
        self.code = data["code"]


class Player:
    def __init__(self, service, name="devops", path="/ws"):
        self.socket = connect(
            f"ws://{service.address}/openenv/{name}{path}",
            additional_headers=service.bearer,
            proxy=None,
            open_timeout=60,
            ping_interval=None,
        ).__enter__()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, message):
        self.socket.send(message if isinstance(message, str) else json.dumps(message))
        reply = json.loads(self.socket.recv(300))
        if reply.get("type") == "error":
            raise Refused(reply["data"])
        return reply.get("data", reply)

    def ask(self, kind, **data):
        """Gives the reply with its observation's fields at the top."""
        reply = self.send({"type": kind, "data": data})
        return reply | reply.get("observation", {})

    def reset(self, **data):
        return self.ask("reset", **data)

    def step(self, command):
        return self.ask("step", command=command)

    def state(self):
        return self.send({"type": "state"})


def mend_port(run):
    """These three find a fault as an agent would, and give the command that mends it."""
    config = json.loads(run("cat config.json"))
    config["profiles"][config["profile"]]["port"] = 3000
    return f"sed -i /^PORT=/d .env; cat >config.json <<'END'\n{json.dumps(config, indent=2)}\nEND"


def mend_syntax(run):
    file, line = re.search(r"(/app/\S+\.js):(\d+)", run("node server.js 2>&1")).groups()
    return f"sed -i -E '{line}s/([a-z]) }}\\);$/\\1) }});/; t; {line}s/;$/);/' {file}"


def mend_await(run):
    found = run("grep -E '= (store.read|loadRecords)' routes/*.js lib/*.js")
    file, call = re.search(r"(\S+):.*= (.*);", found).groups()
    return f'sed -i "s/= {call}/= await {call}/" {file}'


REPAIRS = {
    "easy": [mend_port],
    "medium": [mend_syntax, mend_port],
    "hard": [mend_syntax, mend_port, mend_await],
}

# The service says what is in the file `answer`, and the grader pays a tenth of that number.
TINY_GRADER = """#!/bin/bash
# grader-secret
echo ready
read -r start
[[ $start == *'"listening":true'* ]] || exec echo '{"score": 0, "feedback": "down"}'
read -r answer </dev/tcp/127.0.0.1/4000
case $answer in
crash) echo grader-secret >&2; exit 3 ;;
hang) sleep 600 ;;
babble) exec echo '{"score": 7}' ;;
neighbour) (: </dev/tcp/127.0.0.1/4001) 2>/dev/null && answer=reached || answer=refused ;;
esac
[[ $answer == [0-9]* ]] && score=${answer}e-1
echo "{\\"score\\": ${score:-0}, \\"feedback\\": \\"$answer\\"}"
"""

TINY_SERVER = """
use IO::Socket::INET;
my @ports = map { IO::Socket::INET->new(LocalPort => $_, Listen => 5) } 4001, 4000;
while (my $client = $ports[1]->accept) { print $client `cat answer`; }
"""


def tiny_environment(folder, /, programs=None, **manifest):
    """Writes an environment that grades quickly. A manifest key that is None is left out."""
    programs = {
        "layout": '#!/bin/sh\ncp "${0%/*}/server.pl" .; echo 2 >answer\n'
        'echo "{\\"statement\\": \\"Say 10, $CUBBY_TASK $CUBBY_SEED.\\"}"\n',
        "grader": TINY_GRADER,
        "solution": "#!/bin/sh\n# solution-secret\necho '[\"echo 10 >answer\"]'\n",
        "server.pl": TINY_SERVER,
    } | (programs or {})
    manifest = {
        "format": 1,
        "name": "tiny",
        "description": "Say ten.",
        "tasks": {"only": "The one task"},
        "layout": "layout",
        "grader": "grader",
        "solution": "solution",
        "start": "exec perl server.pl",
        "port": 4000,
    } | manifest
    folder.mkdir(parents=True)
    for name, text in programs.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o700)
    kept = {key: value for key, value in manifest.items() if value is not None}
    (folder / "environment.json").write_text(json.dumps(kept, indent=2))
    return folder
