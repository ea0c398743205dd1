"""A box's way out, through the proxy, to servers that the tests run."""

import base64
import json

import pytest

from tests.support import web
from tests.support.tool_box import ToolBox

SECRET = "Bearer s3cr3t-" + "7f" * 8


def printed(box, command):
    result = box.exec(command, timeout_sec=100)
    assert result["ok"], result
    return result["stdout"]


def rules_file(folder, *rules):
    path = folder / "rules.json"
    text = json.dumps({"format": 1, "rules": rules}, indent=1).replace("\n", "\r\n\r\n")
    path.write_text(text, encoding="utf-8-sig")
    path.chmod(0o600)
    return path


def rule(host, **more):
    return {"match_hosts": [host], "headers": [{"name": "Authorization", "value": SECRET}]} | more


def test_pip_npm_git_and_curl_work_unconfigured(cubby, tmp_path):
    certificate = web.make_certificate(tmp_path)
    with web.serve(certificate=certificate, git_root=web.make_git_root(tmp_path)) as site:
        flags = ["--network", "public", "--extra-roots", certificate]
        flags += ["--pip-mirror", f"{site.url}/simple", "--npm-mirror", f"{site.url}/npm"]
        with ToolBox(cubby, *flags) as box:
            assert printed(box, f"curl -sS {site.url}") == "hello"
            assert printed(box, web.git_round_trip(site.url)) == "same\n"
            printed(box, "pip install -q tiny && npm install --no-audit --no-update-notifier tiny")
            assert printed(box, "node -p \"require('tiny').n\"") == "42\n"
            assert not box.exec('grep -q "PRIVATE KEY" "$SSL_CERT_FILE"')["ok"]
    with ToolBox(cubby) as box:
        assert printed(box, "python -c 'import tiny; print(tiny.answer)'") == "42\n"


def test_a_denial_says_what_was_blocked_and_which_setting_allows_it(each_cubby):
    with web.serve() as site:
        with ToolBox(each_cubby) as box:
            assert not box.exec(f"curl -sS {site.url}")["ok"]
        with ToolBox(each_cubby, "--network", "public") as box:
            advice = f"--allow-private {site.address}"
            assert advice in printed(box, f"curl -sS {site.url}")
            assert advice in box.exec(f"curl -sS https://{site.address}")["notice"]
            by_name = f"curl -sS --noproxy '' http://localhost:{site.server_port}"
            assert "not a public address" in printed(box, by_name)
            assert not box.exec(f"curl -sS --noproxy '*' {site.url}")["ok"]
        with ToolBox(each_cubby, "--network", "a.test", "--allow-private", site.address) as box:
            assert f"add {web.HOST} to --network" in printed(box, f"curl -sS {site.url}")
        assert site.seen == []
        with ToolBox(each_cubby, "--network", web.HOST, "--allow-private", site.address) as box:
            assert printed(box, f"curl -sS {site.url}") == "hello"


def test_a_failed_lookup_is_explained(cubby):
    lookup = "python3 -c 'import socket; socket.gethostbyname(\"index.test\")' 2>&1 | tail -n 1"
    in_pieces = "printf 'Could not res'; sleep 0.2; echo 'olve host'"
    with ToolBox(cubby) as box:
        for command in (lookup, "curl -sS https://index.test", in_pieces):
            assert "network is off; --network" in box.exec(command)["notice"]
        assert "network is off" in box.shell("git clone https://index.test/x")["notice"]
        assert "notice" not in box.shell("false")
        assert "notice" not in box.exec("false")
    with ToolBox(cubby, "--network", "a.test") as box:
        assert "HTTPS_PROXY" in box.exec(lookup)["notice"]


def test_a_command_that_fails_is_told_what_the_proxy_could_not_reach(cubby):
    with web.serve() as site:
        pass
    with ToolBox(cubby, "--network", "public", "--allow-private", site.address) as box:
        notice = box.exec(f"curl -sS https://{site.address}")["notice"]
        assert notice.startswith(f"the proxy cannot reach {site.address}: ")
        assert "notice" not in box.exec(f"curl -sS https://{site.address} || true")


def test_large_bodies_pass_whole_in_every_framing(cubby):
    with (
        web.serve() as site,
        ToolBox(cubby, "--network", "public", "--allow-private", site.address) as box,
    ):
        printed(box, "head -c 9000000 /dev/urandom > f")
        for extra in ("", "-H 'Transfer-Encoding: chunked'", "--proxytunnel"):
            printed(box, f"curl -sS {extra} --data-binary @f {site.url}/echo | cmp - f")


def test_traffic_goes_through_an_upstream_proxy_after_the_check(cubby):
    with web.serve() as site, web.serve() as other, web.serve(web.Upstream) as upstream:
        env = {"CUBBY_UPSTREAM_PROXY": f"http://me:p%40ss@{upstream.address}"}
        with ToolBox(cubby, "--network", "public", "--allow-private", site.address, env=env) as box:
            assert printed(box, f"curl -sS {site.url}") == "hello"
            assert "Cubby blocked" in printed(box, f"curl -sS {other.url}")
            assert "p%40ss" not in printed(box, "env")
    assert upstream.seen == [(site.address, "Basic " + base64.b64encode(b"me:p@ss").decode())]


def test_a_box_uses_a_credential_that_it_cannot_read(cubby, tmp_path):
    certificate = web.make_certificate(tmp_path)
    git_root = web.make_git_root(tmp_path)
    with (
        web.serve(certificate=certificate, demands=SECRET, git_root=git_root) as site,
        web.serve(certificate=certificate) as other,
        web.serve(certificate=web.make_certificate(tmp_path, "stranger")) as untrusted,
        web.serve() as plain,
    ):
        rules = rules_file(
            tmp_path,
            rule(site.address, match_paths=["/git/*", "/redirect"], env_vars={"TOKEN": "stand-in"}),
            rule(untrusted.address),
            rule(plain.address),
        )
        flags = ["--network", "public", "--network-rules", rules, "--extra-roots", certificate]
        for server in (site, other, untrusted, plain):
            flags += ["--allow-private", server.address]
        with ToolBox(cubby, *flags) as box:
            assert printed(box, web.git_round_trip(site.url)) == "same\n"
            assert printed(box, "echo $TOKEN") == "stand-in\n"
            assert printed(box, f"curl -sS {site.url}/elsewhere") == "who are you?"
            assert printed(box, f"curl -sS --path-as-is {site.url}/git/../x") == "who are you?"
            assert printed(box, f"curl -sSL '{site.url}/redirect?{other.url}/'") == "hello"
            assert printed(box, f"curl -sS {plain.url}") == "hello"
            assert "not trusted" in printed(box, f"curl -sS {untrusted.url}")
            visits = len(site.seen)
            assert "Host header" in printed(box, f"curl -sS -H 'Host: a.test' {site.url}/git/x")
            other_name = f"--connect-to a.test:443:{site.address} -H 'Host: {site.address}'"
            assert not box.exec(f"curl -sSk {other_name} https://a.test/git/x")["ok"]
            assert len(site.seen) == visits
            places = "/workspace $HOME /tmp /etc /run /proc/[0-9]*/environ /proc/[0-9]*/cmdline"
            assert box.exec(f"grep -rls 's3cr3[t]' {places}")["stdout"] == ""
        assert (other.seen, plain.seen, untrusted.seen) == ([("/", None)], [("/", None)], [])
    assert "s3cr3t" not in box.logged
    for path in box.state.iterdir():
        if path.is_file() and b"s3cr3t" in path.read_bytes():
            assert path.stat().st_mode & 0o077 == 0


def test_past_the_limit_a_connection_is_refused_and_the_rest_carry_on(cubby):
    script = (
        "import socket\n"
        "held = [socket.create_connection(('127.0.0.1', 3128)) for _ in range(129)]\n"
        "print(held[-1].recv(200))\n"
        "held[0].sendall(b'GET %s/ HTTP/1.1\\r\\nHost: %s\\r\\n\\r\\n')\n"
        "print(held[0].makefile().read())"
    )
    with (
        web.serve() as site,
        ToolBox(cubby, "--network", "public", "--allow-private", site.address) as box,
    ):
        text = printed(box, f"python3 - <<'END'\n{script % (site.url, site.address)}\nEND")
    assert "503" in text and "128 at once" in text and text.endswith("hello\n")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--network", "https://pypi.org"], "not a host pattern"),
        (["--allow-port", "http"], "--allow-port"),
        (["--upstream-proxy", "socks5://u:hunter2@a.test"], "--upstream-proxy"),
        (["--pip-mirror", "https://u:hunter2@a.test"], "every box could read"),
        (["--extra-roots", "missing.pem"], "missing.pem"),
    ],
)
def test_a_bad_network_setting_is_named(cubby, flags, said):
    done = cubby.run("mcp", *flags, check=False)
    assert done.returncode != 0 and said in done.stderr and "hunter2" not in done.stderr


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ({"format": 2, "novelty": 1}, "it has format 2, and this Cubby reads format 1"),
        ({"rules": [rule("a.test")], "mode": "public"}, 'unknown key "mode"'),
        ({"deny": ["a.test"]}, '"rules" is required'),
        ({"rules": [rule("a.test")], "deny": "a.test"}, "the deny list must be a list"),
        ([rule("a.test")], "must be of type object"),
    ],
)
def test_a_mistake_in_the_rules_file_is_named(cubby, tmp_path, written, said):
    path = rules_file(tmp_path)
    path.write_text(json.dumps(written))
    done = cubby.run("mcp", "--network-rules", path, check=False)
    assert done.returncode != 0 and f"{path}: " in done.stderr
    assert said in done.stderr and SECRET not in done.stderr
