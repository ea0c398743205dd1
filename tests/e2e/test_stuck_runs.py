"""A run that never returns is named and left behind, and holds nothing up for long."""

import signal
import subprocess
from contextlib import ExitStack

from tests.support.build import BUILD, ROOT
from tests.support.chat import WAIT, listening, running
from tests.support.new_plugin import shell
from tests.support.released import released

STUCK = BUILD / "tests/stuck.so"


def say(chat, text):
    """Gives the id of the run."""
    print(text, file=chat.stdin, flush=True)
    return chat.stdout.readline().strip()


def dial(stack, cubby, plugin, address, token="secret"):
    env = {"CUBBY_TOKEN": token}
    process = cubby.start("run", plugin, "--host", address, env=env, stderr=subprocess.PIPE)
    stack.enter_context(process)
    stack.callback(process.kill)
    return process


def ending_of(process):
    errors = process.communicate(timeout=WAIT)[1]
    errors = errors if isinstance(errors, str) else errors.decode()
    assert "Sanitizer" not in errors, errors
    return process.returncode, errors


def test_a_plugin_dials_its_restarted_host_and_stops_and_names_the_run_each_time(cubby):
    flags, env = ["--listen", "unix:host.sock"], {"CUBBY_TOKEN": "secret"}
    with ExitStack() as stack:
        plugin = dial(stack, cubby, STUCK, "unix:host.sock")
        with running(cubby, *flags, env=env) as host:
            stuck = say(host, "hang")
        with running(cubby, *flags, "hello", env=env) as host:
            assert ending_of(host)[0] == 0
        plugin.terminate()
        status, errors = ending_of(plugin)
    lines = [line for line in errors.splitlines() if f'left behind: ["{stuck}"]' in line]
    assert lines[0].startswith("cubby: warning: probe has runs")
    assert (status, lines[-1]) == (1, errors.splitlines()[-1])


def test_sigterm_ends_chat_and_run_whichever_sdk_the_plugin_has(cubby):
    build = """cc -shared -fPIC -o old.so "$PLUGINS/stuck/stuck.c" \
        -DCUBBY_MANIFEST_PATH="\\"$PLUGINS/probe/manifest.json\\"" \
        $(pkg-config --cflags --libs cubby) \
        -Wl,--version-script="$(pkg-config --variable=exports cubby)" """
    old_sdk = released() / "prefix/lib/pkgconfig"
    shell(build, cubby.home, PLUGINS=ROOT / "tests/plugins", PKG_CONFIG_PATH=old_sdk)

    # Side by side, since each has to sit its wait out.
    with ExitStack() as stack:
        new = stack.enter_context(running(cubby, "--plugin", STUCK, "--chat", "new"))
        old = stack.enter_context(running(cubby, "--plugin", "./old.so", "--chat", "old"))
        host, url, token = stack.enter_context(listening(cubby))
        kept = dial(stack, cubby, "./old.so", url, token)
        new_run, old_run, _ = (say(chat, "hang") for chat in (new, old, host))
        for process in (new, old, kept):
            process.send_signal(signal.SIGTERM)
        endings = [ending_of(process) for process in (new, old, kept)]
    assert [status for status, _ in endings] == [1, 1, 1]
    assert f'left behind: ["{new_run}"]' in endings[0][1]
    assert f"the run {old_run} did not end when it was asked to" in endings[1][1]
    assert all("did not stop within 8 s" in errors for _, errors in endings[1:])
