"""`cubby image`, and boxes on an image."""

import io
import os
import subprocess
import tarfile

import pytest

from tests.support.box_link import BoxLink
from tests.support.root_image import make_root
from tests.support.service import Service

BASE_ID = "00000000-0000-4000-8000-000000000000"

# Stands in for a bubblewrap before 0.11.
OLDER_BWRAP = """
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int main(int argc, char **argv) {
    while (argc--) if (strstr(argv[argc], "--overlay")) return !!fputs("Unknown option", stderr);
    return execv("/usr/bin/bwrap", argv);
}"""


def image(cubby, verb, *arguments, **options):
    return cubby.run("image", verb, "--state", cubby.home / "state", *arguments, **options)


def names(cubby):
    return [row.split()[-1] for row in image(cubby, "ls").stdout.splitlines()[1:]]


def tarball(cubby, *extra):
    path = cubby.home / "root.tar"
    with tarfile.open(path, "w") as archive:
        archive.add(make_root(cubby.home / "root"), ".")
        for name, facts in extra:
            entry = tarfile.TarInfo(name)
            for key, value in facts.items():
                setattr(entry, key, value)
            archive.addfile(entry, io.BytesIO())
    return path


def test_a_box_on_an_image_is_root_over_a_layer_of_its_own(each_cubby):
    extra = [("dev/null", {"type": tarfile.CHRTYPE}), ("su", {"mode": 0o4755, "uid": 7})]
    with Service(each_cubby) as service, BoxLink(service) as link:
        image(each_cubby, "add", "acme/tiny", tarball(each_cubby, *extra))
        on = {"image": "acme/tiny:latest"}
        facts = "id -u; cat /etc/名字 /etc/hosts; stat -c '%a %u' /su; ls /opt /srv"
        before = "0\ntiny127.0.0.1 localhost box\n::1 localhost\n755 0\n/opt:\n\n/srv:\nb\nold"
        assert link.output("runner-a", facts, **on) == before
        link.output("runner-a", "echo new > /opt/new && chown 5:5 /opt/new && rm /srv/b", **on)
        assert link.output("runner-b", facts, **on) == before
        assert link.output("runner-c", "id -u", image="unknown") == "1000"
        probes = (
            "cat /proc/1/environ || ls /proc/1/root/ || cat /proc/self/status; ls /proc/self/fd"
        )
        status = link.run("runner-a", probes, **on)["stdout"]
        assert "CapEff:\t0000000000000000" in status and status.endswith("\n0\n1\n2\n3")
        assert "boxes (2)" in image(each_cubby, "rm", "acme/tiny", check=False).stderr
    with Service(each_cubby) as service, BoxLink(service) as link:
        assert link.output("runner-a", "cat /opt/new; ls /srv", **on) == "new\nold"
        each_cubby.run("box", "rm", "--state", service.state, "runner-a", "runner-b")
        image(each_cubby, "rm", "acme/tiny")
    assert names(each_cubby) == ["base"] and os.listdir(service.state / "images") == []


def test_dpkg_installs_a_package_that_has_a_read_only_file(cubby):
    root = make_root(cubby.home / "root", "dpkg", "dpkg-deb", "dpkg-split", "tar", "diff")
    for name in ("ldconfig", "start-stop-daemon"):  # dpkg only looks for these.
        (root / "usr/bin" / name).symlink_to("sh")
    (root / "var/lib/dpkg").mkdir(parents=True)
    package = cubby.home / "package"
    (package / "DEBIAN").mkdir(0o755, parents=True)
    fields = "Package: p\nVersion: 1\nArchitecture: all\nMaintainer: m\nDescription: d\n"
    (package / "DEBIAN/control").write_text(fields)
    (package / "fixed").write_text("installed")
    (package / "fixed").chmod(0o440)
    subprocess.run(["dpkg-deb", "--root-owner-group", "-b", package, root / "p.deb"], check=True)
    image(cubby, "add", "tiny", root)
    with Service(cubby) as service, BoxLink(service) as link:
        script = "dpkg -i /p.deb >/dev/null && cat /fixed"
        assert link.output("runner-a", script, image="tiny") == "installed"


def test_without_overlays_an_image_is_read_only_and_the_box_says_so(ordinary_cubby):
    cubby = ordinary_cubby
    older = cubby.home / "bin" / "bwrap"
    older.parent.mkdir()
    subprocess.run(["cc", "-xc", "-", "-o", older], input=OLDER_BWRAP, text=True, check=True)
    image(cubby, "add", "tiny", make_root(cubby.home / "root"))
    env = {"PATH": f"{older.parent}:/usr/bin"}
    with Service(cubby, env=env) as service, BoxLink(service) as link:
        script = "cat /etc/名字; echo x > /srv/x || echo x > /x || echo kept > f; cat f"
        assert link.run("runner-a", script, image="tiny")["stdout"] == "tinykept"
        assert "image is read-only" in cubby.run("box", "ls", "--state", service.state).stdout


@pytest.mark.parametrize(
    "extra",
    [
        [("../../../escaped", {})],
        [("out", {"type": tarfile.SYMTYPE, "linkname": "../../.."}), ("out/escaped", {})],
        [("escaped", {"type": tarfile.LNKTYPE, "linkname": "../../../boxes.db"})],
    ],
)
def test_a_tarball_that_escapes_is_refused_by_name_and_leaves_nothing(cubby, extra):
    done = image(cubby, "add", "tiny", tarball(cubby, *extra), check=False)
    assert done.returncode == 1 and "escaped" in done.stderr
    assert not list(cubby.home.rglob("escaped")) and not os.listdir(cubby.home / "state/images")


def test_what_is_no_root_file_system_or_no_name_is_refused(cubby):
    whole = tarball(cubby)
    (cubby.home / "cut.tar").write_bytes(whole.read_bytes()[:100_001])
    (cubby.home / "text").write_text("not a tarball\n" * 100)
    image(cubby, "add", "tiny", whole)
    for name, source, said in [
        ("a", "cut.tar", "runcated"),
        ("a", "text", "not a whole tarball"),
        ("a", "root/srv", "no /bin/sh"),
        ("a", "missing", "No such file"),
        ("a", ".", "holds the state folder"),
        ("../a", whole, "name is up to"),
        ("tiny:latest", whole, "exists"),
    ]:
        done = image(cubby, "add", name, source, check=False)
        assert done.returncode == 1 and said in done.stderr
    assert names(cubby) == ["base", "tiny"] and BASE_ID in image(cubby, "ls").stdout
    assert len(os.listdir(cubby.home / "state/images")) == 1
