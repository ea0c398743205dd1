"""Release files, the container's confinement, and the settings that `doctor --langbot` prints."""

import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import tarfile

import pytest

from tests.support.box_link import BoxLink
from tests.support.build import BUILD, ROOT
from tests.support.chat import box_output
from tests.support.container import DEPLOY, contained
from tests.support.service import Service


def output(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.plain_only("sanitizers need ptrace, and are never released")
def test_both_release_files_run_the_main_job(cubby, tmp_path):
    deb, tarball, package = output(DEPLOY / "release", BUILD, tmp_path).splitlines()
    output("sha256sum", "--check", "SHA256SUMS", cwd=tmp_path)
    cubby.run("verify", package)

    output("dpkg-deb", "--extract", deb, tmp_path / "deb")
    depends = output("dpkg-deb", "--field", deb, "Depends")
    late = ("libcurl4", "libarchive13", "libyaml-0-2", "libmd4c0", "libical3")
    for name in ("bubblewrap", "libssl3", *late):
        assert name in depends
    for unit in ("cubby.service", "cubby-bot@.service"):
        assert (tmp_path / "deb/lib/systemd/system" / unit).is_file()
    with tarfile.open(tarball) as archive:
        assert all(entry.uid == 0 and not entry.issym() for entry in archive)
    output("tar", "-xf", tarball, "-C", tmp_path)
    [unpacked] = tmp_path.glob(f"cubby-*-{platform.machine()}")
    moved = unpacked.rename(tmp_path / "any where")

    traced = {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(tmp_path / "loaded")}
    for prefix, more in ((tmp_path / "deb/usr", {}), (moved, traced)):
        assert str(ROOT).encode() not in (prefix / "bin/cubby").read_bytes()
        output(DEPLOY / "check/main-job", prefix / "bin/cubby", env=cubby.environment(more))
    traces = [trace.read_text() for trace in tmp_path.glob("loaded.*")]
    own = "".join(text for text in traces if f"initialize program: {moved}" in text)
    loaded = set(re.findall(r"calling init: (.*)", own))
    late = ("curl.so.4", "archive.so.13", "yaml-0.so.2")
    assert {f"{moved}/bin/../lib/cubby/lib{x}" for x in late} <= loaded
    assert (moved / "share/cubby/deploy/cubby-bot@.service").is_file()
    foreign = {os.path.basename(x) for x in loaded if str(moved) not in x and "libnss_" not in x}
    assert foreign <= set(re.findall(r"[^/\n]+$", output("dpkg-query", "-L", "libc6"), re.M))


@pytest.mark.plain_only("sanitizers need ptrace, and are never released")
def test_ordinary_software_works_under_the_containers_seccomp_profile(ordinary_cubby):
    python = (
        "import multiprocessing, pandas, sqlite3, matplotlib.pyplot as p;"
        "p.plot(multiprocessing.Pool(2).map(abs, [-1])); p.savefig('a.png')"
    )
    command = f"""set -e; python3 -c {shlex.quote(python)}
        node -e 'require("child_process").execSync("true")'
        git init -q r; cp -a a.png r; git -C r add .; tar czf r.tgz r; echo fine"""
    assert box_output(contained(ordinary_cubby), command) == "fine\n"


@pytest.mark.plain_only("sanitizers need ptrace, and are never released")
@pytest.mark.needs("root")
def test_a_containers_root_serves_a_langbot_that_is_root(cubby, open_folder):
    cubby.home = open_folder / f"container-{os.getpid()}"
    root = cubby.home / "data/box"
    root.mkdir(parents=True)
    (cubby.home / "state").mkdir(mode=0o711)
    inside = contained(cubby)
    assert "a box starts" in inside.run("doctor").stdout
    flags = ["--mount-root", root, "--box-memory", "100M"]
    with Service(inside, *flags) as service, BoxLink(service, root) as link:
        link.call("create_session", **link.spec("runner-a"))
        _, path = link.attach("only root may read this")
        assert link.output("runner-a", f"cat {path}") == "only root may read this"
        assert link.output("mcp-shared", "touch mine; ls -A inbox | grep -c attachment; :") == "0"
        assert (link.folder / "mine").stat().st_uid != 0
        greedy = "python3 -c 'import time; a = b\"x\" * (300 << 20); time.sleep(60)'"
        assert "--box-memory" in link.run("runner-a", greedy)["stderr"]
        backup = inside.run("backup", "--state", service.state, "-", text=False).stdout
    (cubby.home / "moved").mkdir(mode=0o711)
    inside.run("restore", "--state", "moved", "-", input=backup, text=False)
    assert (
        "only root"
        in inside.run("box", "exec", "--state", "moved", "runner-a", f"cat {path}").stdout
    )


@pytest.mark.plain_only("sanitizers need ptrace, and are never released")
def test_doctor_names_a_seccomp_filter_that_forbids_namespaces(ordinary_cubby):
    done = contained(ordinary_cubby, namespaces=False).run("doctor", check=False)
    assert done.returncode == 1
    assert "seccomp.json" in done.stdout and "AppArmor" not in done.stdout


def recipes(cubby, folder):
    findings = json.loads(cubby.run("doctor", "--json", "--langbot", folder).stdout)
    found = next(finding for finding in findings if finding["name"] == "langbot")
    return [[step["lines"] for step in recipe["steps"]] for recipe in found["recipes"]]


def variables(lines):
    return dict(shlex.split(line)[0].split("=", 1) for line in lines)


def test_the_settings_for_a_langbot_on_the_host_start_the_service(cubby):
    folder = cubby.home / "机器人 bot"
    (folder / "data").mkdir(parents=True)
    config = "\ufeffbox:\r\n    local:\r\n        host_root: './my #1/box'  # Base\r\n"
    (folder / "data/config.yaml").write_text(config)
    [(commands, ours, theirs)] = recipes(cubby, folder)
    output("sh", "-ec", "\n".join(commands))
    ours, theirs = variables(ours), variables(theirs)
    assert ours["CUBBY_MOUNT_ROOT"] == f"{folder}/my #1/box"
    assert theirs["BOX__RUNTIME__ENDPOINT"] == f"ws://{ours['CUBBY_LISTEN']}"
    with Service(cubby, env=ours) as service:
        service.token = theirs["LANGBOT_BOX_CONTROL_TOKEN"]
        with BoxLink(service, folder / "my #1/box") as link:
            assert link.output("runner-a", "echo joined") == "joined"


def test_the_commands_for_compose_put_the_override_and_the_token_in_place(cubby):
    folder = cubby.home / "Lang Bot/docker"
    folder.mkdir(parents=True)
    (folder / "docker-compose.yaml").touch()
    (folder / ".env").write_text("#LANGBOT_BOX_ROOT=/old\nLANGBOT_BOX_ROOT=/srv/box # shared")
    (_, ours, on_host), (_, in_container) = recipes(cubby, folder.parent)
    ours = variables(ours)
    assert ours["CUBBY_MOUNT_ROOT"] == "/srv/box"
    for kind, commands in (("host", on_host), ("container", in_container)):
        docker = "docker() { grep LANGBOT_BOX_CONTROL_TOKEN .env; }"  # The overrides insist on it.
        output("sh", "-ec", "\n".join([docker, *(x for x in commands if "apparmor" not in x)]))
        override = folder / "docker-compose.override.yaml"
        assert override.read_text() == (DEPLOY / f"compose/{kind}.yaml").read_text()
        override.unlink()
    last = (folder / ".env").read_text().splitlines()[-1]
    assert last == f"LANGBOT_BOX_CONTROL_TOKEN={ours['CUBBY_TOKEN_LANGBOT']}"
    assert (folder / "cubby-seccomp.json").is_file()

    for root in ("~/box", "${HOME}/box"):  # Compose would expand these, and systemd would not.
        (folder / ".env").write_text(f"LANGBOT_BOX_ROOT={root}")
        assert "plain path" in cubby.run("doctor", "--langbot", folder, check=False).stderr

    shutil.rmtree(folder)
    done = cubby.run("doctor", "--langbot", folder.parent, check=False)
    assert done.returncode == 1 and "data/config.yaml" in done.stderr


def test_each_variable_in_the_deployment_files_is_a_setting(cubby):
    helps = cubby.run("serve", "--help").stdout + cubby.run("bot", "run", "--help").stdout
    flags = re.findall(r"--([a-z-]+)", helps)
    known = {"CUBBY_" + flag.upper().replace("-", "_") for flag in flags}
    files = [*DEPLOY.glob("*/*.yaml"), *DEPLOY.glob("cubby.*"), DEPLOY / "Containerfile"]
    used = {name for file in files for name in re.findall(r"CUBBY_[A-Z_]+", file.read_text())}
    assert used - known == {"CUBBY_TOKEN", "CUBBY_TOKEN_LANGBOT"}
