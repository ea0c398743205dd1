"""proxy_config: credentials that a box can use and cannot read, under the operator's ceiling."""

import json
import secrets
import signal

import pytest
from langsmith.sandbox import ValidationError, aws_auth, opaque_secret, workspace_secret

from tests.peers.langsmith.clients import connect
from tests.support import web
from tests.support.service import Service

TOKEN = secrets.token_hex(16)
BEARER = f"Bearer {TOKEN}"


@pytest.fixture
def certificate(tmp_path):
    return web.make_certificate(tmp_path)


@pytest.fixture
def site(tmp_path, certificate):
    with web.serve(certificate=certificate, git_root=web.make_git_root(tmp_path)) as server:
        yield server


@pytest.fixture
def other(certificate):
    with web.serve(certificate=certificate) as server:
        yield server


@pytest.fixture
def service(cubby, certificate, site, other):
    private = ["--allow-private", site.address, "--allow-private", other.address]
    env = {"CUBBY_WORKSPACE_SECRET_GIT": f"{TOKEN}\r\n", "CUBBY_LOG": "debug"}
    with Service(cubby, "--extra-roots", certificate, *private, env=env) as running:
        yield running


@pytest.fixture
def client(service):
    with connect(service) as connected:
        yield connected


def config(site, header, **more):
    headers = [{"name": "Authorization", **header}]
    return {"rules": [{"name": "git", "match_hosts": [site.address], "headers": headers, **more}]}


def fetch(box, url):
    return box.run(f"curl -fsSL '{url}'")


def test_git_works_with_a_token_that_the_box_never_sees(service, client, site, other):
    site.demands = BEARER
    box = client.create_sandbox()
    assert not box.run(f"git clone {site.url}/git/repo.git c").success
    rules = config(site, opaque_secret(BEARER), env_vars={"GH_TOKEN": "stand-in"})
    client.update_sandbox(box.name, proxy_config=rules)
    result = box.run(web.git_round_trip(site.url))
    assert result.stdout == "same\n", result.stderr

    assert fetch(box, f"{site.url}/redirect?{other.url}/landed").stdout == "hello"
    assert other.seen == [("/landed", None)]

    everything = box.run(
        f"env; curl -sv {site.url}/ 2>&1; cat /proc/[0-9]*/{{environ,cmdline}}; "
        "find / -type f -not -path '/usr/*' -not -path '/proc/*' -not -path '/sys/*' "
        "-not -path '/dev/*' -size -1000k -exec cat {} +"
    )
    assert "GH_TOKEN=stand-in" in everything.stdout
    replies = [
        service.request(method, f"/v2/sandboxes/boxes{path}", body, {"X-Api-Key": service.token})[1]
        for method, path, body in [
            ("GET", "", None),
            ("GET", f"/{box.name}", None),
            ("PATCH", f"/{box.name}", json.dumps({"proxy_config": rules})),
            ("PATCH", f"/{box.name}", json.dumps({"proxy_config": rules})[:-3]),
        ]
    ]
    shown = json.loads(replies[1])["proxy_config"]["rules"][0]["headers"]
    assert shown == [{"name": "Authorization", "type": "opaque", "is_set": True}]
    logs = service.log.read_text() + str(service.audit())
    assert TOKEN not in everything.stdout + everything.stderr + str(replies) + logs
    holders = [
        path
        for path in service.state.rglob("*")
        if path.is_file() and TOKEN.encode() in path.read_bytes()
    ]
    assert holders
    assert all(path.stat().st_mode & 0o077 == 0 for path in holders)


def test_an_opaque_value_carries_over_and_survives_a_crash(service, client, site):
    box = client.create_sandbox(proxy_config=config(site, opaque_secret(BEARER)))
    box.stop()
    shown = client.boxes.retrieve(box.name).proxy_config.model_dump()
    shown["rules"][0]["match_paths"] = ["/inside/*"]
    for _ in range(2):
        client.update_sandbox(box.name, proxy_config=shown)
    client.update_sandbox(box.name, idle_ttl_seconds=60)
    service.stop(signal.SIGKILL)
    service.start()
    box.run(f"curl {site.url}/inside/a {site.url}/outside")
    client.update_sandbox(box.name, proxy_config={"rules": []})
    fetch(box, f"{site.url}/inside/b")
    assert site.seen == [("/inside/a", BEARER), ("/outside", None), ("/inside/b", None)]
    with pytest.raises(ValidationError, match="needs a value"):
        client.update_sandbox(box.name, proxy_config=shown)


def test_a_workspace_secret_follows_the_operator(service, client, site):
    header = {"type": "workspace_secret", "value": "Bearer {GIT}"}
    box = client.create_sandbox(proxy_config=config(site, header))
    assert TOKEN not in client.boxes.retrieve(box.name).to_json()
    for name in ("CUBBY_TOKEN", "PATH"):
        with pytest.raises(ValidationError, match=f"CUBBY_WORKSPACE_SECRET_{name}"):
            client.update_sandbox(box.name, proxy_config=config(site, workspace_secret(name)))
    fetch(box, site.url)
    service.stop()
    service.env["CUBBY_WORKSPACE_SECRET_GIT"] = "rotated"
    service.start()
    fetch(box, site.url)
    assert site.seen == [("/", BEARER), ("/", "Bearer rotated")]


def test_lists_narrow_what_a_box_reaches(client, site, other):
    box = client.create_sandbox(proxy_config={"access_control": {"allow_list": [site.address]}})
    assert fetch(box, site.url).success
    assert "allow_list" in fetch(box, other.url).stderr
    client.update_sandbox(box.name, proxy_config={"access_control": {"deny_list": [site.address]}})
    assert "deny_list" in fetch(box, site.url).stderr
    assert fetch(box, other.url).success


def test_the_operator_sets_the_ceiling(service, client, site, other):
    everything = {"access_control": {"allow_list": ["*", "~.*", other.address]}}
    boxes = [client.create_sandbox(proxy_config=each) for each in (everything, {}, None)]
    flags = service.flags
    for network, reached in [(site.address, [True, False]), ("off", [False, False])]:
        service.stop()
        service.flags = (*flags, "--network", network)
        service.start()
        for box in boxes:
            assert [fetch(box, each.url).success for each in (site, other)] == reached
    assert not other.seen


def test_a_refused_config_changes_nothing(client, site):
    box = client.create_sandbox(proxy_config=config(site, opaque_secret(BEARER)))
    plain = {"type": "plaintext", "value": "x"}
    aws = aws_auth(access_key_id=opaque_secret("a"), secret_access_key=opaque_secret("b"))
    refusals = [
        ({"rules": [aws]}, '"aws" are not supported'),
        *(
            (config(site, plain, type=kind), f'"{kind}" are not supported')
            for kind in ("gcp", "azure", "relay", "rewrite", "attribution")
        ),
        ({"callbacks": [{"url": "https://example.invalid"}]}, "callbacks.*is not supported"),
        (config(site, plain, rewrite={"port": 1}), "rewrite.*is not supported"),
        (config(site, plain, match_path=["/a"]), "match_path"),
        (config(site, plain, match_paths=["/a/*/b"]), "match_paths"),
        (config(site, plain, match_hosts=[]), "match_hosts"),
        (config(site, {"type": "vault", "value": "x"}), r'headers\[0\].type" must be one of'),
        (config(site, opaque_secret("a\r\nX-Other: b")), "one line"),
        ({"access_control": {"allow": ["a.example"]}}, "allow"),
        ({"access_control": {"deny_list": ["http://a.example/"]}}, "not a host pattern"),
    ]
    for refused, cause in refusals:
        with pytest.raises(ValidationError, match=cause):
            client.update_sandbox(box.name, new_name="other", proxy_config=refused)
    assert client.get_sandbox(box.id).name == box.name
    fetch(box, site.url)
    assert site.seen == [("/", BEARER)]
