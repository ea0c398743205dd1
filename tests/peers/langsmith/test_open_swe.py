"""The calls that open-swe makes, in its order, with the client that it uses."""

import base64
from concurrent.futures import ThreadPoolExecutor

import httpx
from langsmith.sandbox import CommandTimeoutError

from tests.peers.langsmith.clients import connect, relay_to
from tests.support.service import Sleeper, eventually

TOKEN = "an-installation-token"


def github_rules():
    basic = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
    return [
        {
            "name": name,
            "match_hosts": hosts,
            "headers": [{"name": "Authorization", "type": "opaque", "value": value}],
        }
        for name, hosts, value in [
            ("github-api", ["api.github.com"], f"Bearer {TOKEN}"),
            ("github", ["github.com", "*.github.com"], f"Basic {basic}"),
        ]
    ]


def with_deadline(handle, seconds):
    """Gives the exit status as open-swe reports it, and which side ended the command."""
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(lambda: handle.result).result(seconds).exit_code, None
        except CommandTimeoutError:
            return 124, "server"
        except TimeoutError:
            handle.kill()
            return 124, "client"


def test_create_patch_and_run_again_after_a_stop(service):
    with connect(service, "socket") as client:
        made = client.create_sandbox(
            snapshot_id=client.get_snapshot("base").id,
            timeout=180,
            vcpus=2,
            mem_bytes=7936 << 20,
            fs_capacity_bytes=32 << 30,
            idle_ttl_seconds=7200,
            delete_after_stop_seconds=86400,
        )
        assert (made.idle_ttl_seconds, made.delete_after_stop_seconds) == (7200, 86400)
        replies = [
            httpx.patch(
                f"{service.url}/v2/sandboxes/boxes/{made.name}",
                json={"proxy_config": {"rules": github_rules()}},
                headers={"X-API-Key": service.token},
                trust_env=False,
            ).raise_for_status()
            for _ in range(2)
        ]
        assert replies[0].json()["proxy_config"] == replies[1].json()["proxy_config"]
        assert TOKEN not in replies[0].text
        made.run("echo work > notes")
        made.stop()
    with connect(service, "socket") as client:
        box = client.get_sandbox(made.name)
        assert box.status == "stopped"
        assert box.run("cat notes", timeout=1800).stdout == "work\n"
        assert client.get_sandbox_status(made.name).status == "ready"
        client.delete_sandbox(made.name)


def test_both_kinds_of_124(service):
    sleeper = Sleeper()
    with relay_to(service) as relay, connect(service, "socket", relay.url) as client:
        box = client.create_sandbox()
        assert with_deadline(box.run(sleeper.command, timeout=1, wait=False), 31) == (124, "server")
        assert not sleeper.pids()

        # The client's deadline comes first, and even the exit does not reach it.
        handle = box.run(sleeper.command, timeout=600, wait=False)
        eventually(sleeper.pids)
        relay.cuts = [b'"exit"']
        assert with_deadline(handle, 0.3) == (124, "client")
        assert not sleeper.pids()
