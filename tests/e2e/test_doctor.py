"""`cubby doctor`, on this machine and in namespaces that are made to lack something."""

import json
import re
import subprocess

import pytest

from tests.support.build import ROOT

APT = "sudo apt-get install --no-install-recommends"


def fixes(done, names="software|python|browser"):
    return re.findall(rf"(?:{names}) +boxes lack .*\n +to fix: +(.*)", done.stdout)


def findings(done):
    return {finding["name"]: finding for finding in json.loads(done.stdout)}


def inside(cubby, setup):
    """Runs the doctor as an ordinary user, in a user namespace that `setup` has changed."""
    script = f'{setup}; exec unshare --map-user=1000 --map-group=1000 "$@"'
    wrapper = ["unshare", "--map-root-user", "--mount"]
    account = {"user": cubby.uid, "group": cubby.uid, "extra_groups": []} if cubby.uid else {}
    return subprocess.run(
        [*wrapper, "sh", "-c", script, "sh", cubby.program, "doctor"],
        env=cubby.environment(),
        capture_output=True,
        text=True,
        check=False,
        **account,
    )


def test_it_tries_a_box_and_says_which_limits_are_soft(each_cubby):
    found = findings(each_cubby.run("doctor", "--json", "--soft-limits", "--box-memory", "300M"))
    assert found["isolation"]["status"] == "ok"
    assert found["memory"]["detail"].startswith("soft, 300 MiB")
    assert not list(each_cubby.home.iterdir())


def test_a_missing_bubblewrap_is_named(cubby):
    done = cubby.run("doctor", env={"PATH": "/nowhere"}, check=False)
    assert done.returncode == 1
    assert "apt-get install bubblewrap" in done.stdout


def test_exhausted_user_namespaces_are_named(ordinary_cubby):
    done = inside(ordinary_cubby, "echo 1 > /proc/sys/user/max_user_namespaces")
    assert done.returncode == 1
    assert "user.max_" in done.stdout


def test_missing_software_comes_with_the_command_that_installs_it(ordinary_cubby):
    done = inside(ordinary_cubby, "mount -t tmpfs none /usr/share/fonts")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "boxes lack Chinese fonts\n" in done.stdout
    [fix] = fixes(done)
    assert fix == f"{APT} fonts-wqy-microhei"
    subprocess.run([*fix.split()[1:], "--simulate"], stdout=subprocess.DEVNULL, check=True)


@pytest.mark.plain_only("it compares lists, and waits for apt")
def test_the_programs_for_documents_are_those_that_the_manual_and_the_packages_name(ordinary_cubby):
    hide = (
        "mount -t tmpfs none /usr/lib/python3/dist-packages"
        "; mount -t tmpfs none /usr/lib/libreoffice"
        "; for p in pdftotext heif-convert tesseract ffmpeg"
        "; do [ ! -e /usr/bin/$p ] || mount --bind /dev/null /usr/bin/$p; done"
    )
    [fix] = fixes(inside(ordinary_cubby, hide), "documents")
    packages = set(fix.removeprefix(APT).split())
    assert {"poppler-utils", "libreoffice-impress-nogui", "tesseract-ocr", "ffmpeg"} <= packages
    for name in ("docs/documents.md", "tools/deploy/Containerfile", "tools/deploy/debian/control"):
        assert packages <= set(re.findall(r"[\w-]+", (ROOT / name).read_text())), name
    subprocess.run([*fix.split()[1:], "--simulate"], stdout=subprocess.DEVNULL, check=True)


def test_a_missing_module_of_debians_python_comes_from_apt(ordinary_cubby):
    hide = "mount -t tmpfs none /usr/lib/python3/dist-packages"
    packages = "python3-pip python3-pandas python3-openpyxl python3-matplotlib"
    assert fixes(inside(ordinary_cubby, hide))[0] == f"{APT} {packages}"


def test_apt_is_not_asked_for_the_modules_of_another_python(ordinary_cubby):
    other = (
        "mount -t tmpfs none /usr/local; /usr/bin/python3 -m venv --copies --without-pip /usr/local"
    )
    python = "sudo /usr/local/bin/python3 -m"
    assert fixes(inside(ordinary_cubby, other))[0] == (
        f"{python} ensurepip && {python} pip install pandas openpyxl matplotlib"
    )


@pytest.mark.parametrize(
    ("shared", "fix"), [("true", f"{APT} npm"), ("false", "install this Node again")]
)
def test_debians_npm_is_offered_only_with_debians_node(ordinary_cubby, shared, fix):
    node = (
        "mount -t tmpfs none /usr/local/bin; mount --bind /dev/null /usr/bin/npm; "
        f"printf '#!/bin/sh\\necho {shared}' >/usr/local/bin/node; chmod +x /usr/local/bin/node"
    )
    [given] = fixes(inside(ordinary_cubby, node))
    assert given.startswith(fix)


def test_a_tool_that_lacks_its_program_comes_with_its_package(ordinary_cubby):
    hide = "for p in ipython3 chromium-headless-shell; do mount --bind /dev/null /usr/bin/$p; done"
    done = inside(ordinary_cubby, hide)
    assert "python tool" in done.stdout and "browser tool" in done.stdout
    assert fixes(done) == [f"{APT} ipython3", f"{APT} chromium-headless-shell"]
