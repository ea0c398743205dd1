"""`cubby mcp` and /mcp, driven by both lines of the official TypeScript client."""

import base64
import io
import json
import subprocess
import zipfile
from pathlib import Path

import pytest

from tests.support.service import Service

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg"
    "=="
)


def use(major, way, *calls):
    job = json.dumps({"major": major, "calls": calls} | way)
    script = Path(__file__).with_name("client.cjs")
    done = subprocess.run(["node", script, job], stdout=subprocess.PIPE, check=True, timeout=180)
    outcome = json.loads(done.stdout)
    assert {"exec", "shell", "python"} <= set(outcome["tools"])
    return outcome["results"]


@pytest.fixture
def stdio(cubby):
    return {"command": str(cubby.program), "env": cubby.environment()}


@pytest.fixture
def http(cubby):
    with Service(cubby) as service:
        yield {"url": service.url + "/mcp", "headers": service.bearer}


@pytest.mark.parametrize("major", [1, 2])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_progress_keeps_a_call_alive_and_an_image_and_a_zip_arrive(request, major, transport):
    show = f"import base64, IPython; IPython.display.Image(base64.b64decode('{PIXEL}'))"
    slow, shown, packed = use(
        major,
        request.getfixturevalue(transport),
        ("shell", {"command": "until test -e late; do sleep 0.1; done; echo 完 | tee out"}),
        ("python", {"code": show}),
        ("copy_from", {"path": "out"}),
    )
    assert slow["structuredContent"]["content"] == "完\n"
    assert slow["progress"] and slow["progress"] == sorted(set(slow["progress"]))

    assert "structuredContent" not in shown and "structuredContent" not in packed
    assert shown["content"][1] == {"type": "image", "mimeType": "image/png", "data": PIXEL}
    blob = base64.b64decode(packed["content"][1]["resource"]["blob"])
    assert zipfile.ZipFile(io.BytesIO(blob)).read("out").decode() == "完\n"


def test_a_result_that_the_client_cannot_take_does_not_end_the_connection(stdio):
    _, packed, after = use(
        1,
        stdio,
        ("exec", {"command": "head -c 8M /dev/urandom > big"}),
        ("copy_from", {"path": "big"}),
        ("exec", {"command": "ls big"}),
    )
    assert "--share" in packed["message"]
    assert after["structuredContent"]["stdout"] == "big\n"
