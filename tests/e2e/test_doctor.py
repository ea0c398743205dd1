"""`cubby doctor`, on this machine and in namespaces that are made to lack something."""

import json
import subprocess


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
    assert "Chinese fonts" in done.stdout.partition("boxes lack")[2]
    for package in ("python3-pandas", "python3-matplotlib", "fonts-wqy-microhei", "nodejs"):
        assert package in done.stdout.partition("apt-get install")[2]


def test_a_tool_that_lacks_its_program_comes_with_its_package(ordinary_cubby):
    hide = "for p in ipython3 chromium-headless-shell; do mount --bind /dev/null /usr/bin/$p; done"
    done = inside(ordinary_cubby, hide)
    assert "ipython3 python3-matplotlib-inline" in done.stdout.partition("python tool")[2]
    assert "chromium-headless-shell" in done.stdout.partition("browser tool")[2]
