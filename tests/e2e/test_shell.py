"""The lasting shell, with real bash."""

import pytest

from tests.support.build import CUBBY, Cubby
from tests.support.tool_box import ToolBox


@pytest.fixture(scope="module")
def shared_box(tmp_path_factory):
    with ToolBox(Cubby(CUBBY, tmp_path_factory.mktemp("shell"))) as box:
        yield box


@pytest.fixture
def box(shared_box):
    shared_box.shell("exit")
    shared_box.shell("find /workspace -mindepth 1 -delete")
    return shared_box


def output(box, command, **arguments):
    result = box.shell(command, **arguments)
    assert (result["status"], result["exit_code"]) == ("completed", 0), result
    return result["content"]


def poll_until(box, first, wanted):
    """Gives all that a running command has printed by the time it prints `wanted`."""
    text = first["content"]
    for _ in range(60):
        if wanted in text:
            return text
        text += box.shell("", wait_sec=1)["content"]
    raise AssertionError(text)


def test_commands_come_through_as_written(box):
    rows = [
        ("echo a && echo b >&2", "a\nb\n"),
        ("printf 'no newline'", "no newline"),
        ("echo one \\\n  two", "one two\n"),
        ("echo 'a\n\n b'\n\n\necho \"c\nd\"", "a\n\n b\nc\nd\n"),
        ("for i in 1 2; do\nfor j in a b; do\n  echo $i$j\ndone\ndone", "1a\n1b\n2a\n2b\n"),
        ("cat <<'END'\n$x )}\n\n\tfi\nEND\necho after", "$x )}\n\n\tfi\nafter\n"),
        ("echo $(\necho inner\n)\n# note\necho $((1<<2))\necho x", "inner\n4\nx\n"),
        ("true &&\necho joined |\ncat", "joined\n"),
        ("if false\nthen echo a\nelse echo b\nfi", "b\n"),
        ("case x in\nx) echo hit\n;;\nesac", "hit\n"),
        ("echo 'wow!' \"!!\" 中文📊 # it's a comment", "wow! !! 中文📊\n"),
        ("\ufeffecho a\r\necho b\r\n", "a\nb\n"),
        ("echo " + "x" * 20000 + " | wc -c", "20001\n"),
        ("alias hi='echo hello'\nhi", "hello\n"),
        ("(set -e; false; echo unreached); echo $?", "1\n"),
        ("test -t 0 && test -t 1 && umask", "0002\n"),
    ]
    assert [(command, output(box, command)) for command, _ in rows] == rows


def test_many_commands_with_mixed_quoting_run_in_one_request(box):
    rows = [
        ('echo "it\'s"', "it's\n"),
        ("echo 'say \"hi\"'", 'say "hi"\n'),
        ('echo -e "tab\\there"', "tab\there\n"),
        ("echo 'two\nlines'", "two\nlines\n"),
        ("echo $'it\\'s'", "it's\n"),
        ('echo "a \\\nb"', "a b\n"),
        ('echo "$(echo "in\n\nner")" `echo \\#`', "in\n\nner #\n"),
    ]
    commands, printed = zip(*rows, strict=True)
    assert output(box, "\n".join(commands)) == "".join(printed)


def test_printing_the_shells_own_variables_does_not_end_a_command(box):
    text = output(box, "env; set; sleep 0.1; echo the-end")
    assert "PROMPT_COMMAND" in text and text.endswith("the-end\n")
    assert output(box, "PS1='> '; PS2='>> '") + output(box, "echo 'a\nb'") == "a\nb\n"


def test_directory_variables_functions_and_jobs_last(box):
    output(box, "mkdir -p 'a b' && cd 'a b'; declare -A m=([k]=v); f() { echo f$1; }; sleep 60 &")
    result = box.shell("f ${m[k]}; jobs -r | wc -l", keep_prompt=True)
    assert result["content"] == "fv\n1\n/workspace/a b$ "
    assert result["directory"] == "/workspace/a b"
    assert box.shell("(exit 7)")["exit_code"] == 7
    assert output(box, "echo $?") == "7\n"


def test_top_level_commands_stop_at_the_first_failure(box):
    result = box.shell("echo one\nno-such-command\necho two\necho three")
    assert result["exit_code"] == 127 and not result["ok"]
    assert result["content"].startswith("one\n") and "two" not in result["content"]
    assert "2 commands after it did not run" in result["notice"]
    assert box.shell("cat <<END-1\ntext\nEND-1\nfalse\necho two")["content"] == "text\n"


@pytest.mark.parametrize("broken", ["echo 'open", "echo $(ls", "if true; then\necho x", "a\n)\nb"])
def test_text_that_does_not_parse_fails_and_the_shell_lives(box, broken):
    output(box, "kept=yes")
    result = box.shell(broken)
    assert result["status"] == "completed" and result["exit_code"] != 0
    assert output(box, "echo $kept") == "yes\n"


def test_errexit_ends_the_request_and_not_the_shell(box):
    result = box.shell("kept=yes; set -e; (exit 3); echo unreached")
    assert (result["status"], result["exit_code"]) == ("completed", 3)
    assert "unreached" not in result["content"]
    assert output(box, "false; echo $kept") == "yes\n"


def test_tracing_lasts_and_shows_only_the_callers_commands(box):
    def traced(command):
        return [line.lstrip("+") for line in box.shell(command)["content"].strip().split("\n")]

    assert traced("set -eux\necho a\nfalse\necho unreached") == [" echo a", "a", " false"]
    assert traced("echo $?") == [" echo 1", "1"]
    assert traced("set +x\necho b") == [" set +x", "b"]


def test_files_and_home_are_the_box_users_and_git_works(box):
    text = output(
        box,
        "mkdir d && touch d/f && test $(stat -c %u d/f) = $(id -u) && test ~ = $HOME -a -w ~\n"
        "python -c 'print(6 * 7)'\n"
        "git init -q . && seq 300 > f && git add f && git commit -qm one\n"
        "seq 200 > f && git diff | tail -n 1 && git diff --stat",
    )
    assert text.startswith("42\n-300\n") and "100 deletions" in text


def test_a_timeout_interrupts_and_the_next_command_works_twice_over(box):
    output(box, "kept=yes")
    for rest in ("sleep 60; touch late", "while :; do :; done"):
        # It prints after the first call has returned, and before the timed one begins.
        begin = "until test -e go; do sleep 0.02; done; echo begun; rm go"
        box.shell(f"{begin}; {rest}", blocking=False, wait_sec=0)
        assert box.exec("touch go; while test -e go; do sleep 0.02; done")["ok"]
        result = box.shell("", blocking=True, timeout_sec=1)
        assert (result["status"], result["exit_code"]) == ("timed_out", 130)
        assert "begun" in result["content"] and "timed out after 1 s" in result["notice"]
        assert output(box, "ls; echo $kept") == "yes\n"


def test_an_interrupt_at_a_commands_end_never_reaches_the_next(box):
    for command in ["true", "sleep 0.002", "sleep 0.01"] * 8 + ["while :; do :; done"]:
        box.shell(command, blocking=False, wait_sec=0)
        assert box.shell("ctrl+c")["status"] in ("completed", "interrupted")
        assert output(box, "sleep 0.01; echo next") == "next\n"


@pytest.mark.parametrize("waiting", ["read line", "x=$(sleep 60)", "wait"])
def test_a_shell_that_waits_by_itself_is_interrupted_and_lives(box, waiting):
    output(box, "kept=yes; sleep 60 &")
    first = box.shell(f"echo ready; {waiting}; touch late", blocking=False, wait_sec=0)
    poll_until(box, first, "ready")
    assert box.shell("ctrl+c")["exit_code"] == 130
    assert output(box, "ls; echo $kept") == "yes\n"


def test_an_interrupted_server_keeps_its_output_and_frees_its_port(box):
    first = box.shell("python3 -m http.server -b 127.0.0.1 8123", blocking=False, wait_sec=0)
    assert (first["status"], first["exit_code"]) == ("running", -1)
    poll_until(box, first, "Serving HTTP")
    assert box.shell("", blocking=True, timeout_sec=1)["exit_code"] == 130
    output(box, "python3 -c 'import socket; socket.socket().bind((\"127.0.0.1\", 8123))'")


@pytest.mark.parametrize(
    ("trap", "exit_code", "shown"), [("echo trapped; trap - INT", 130, "trapped"), ("", 137, "")]
)
def test_a_script_that_resists_sigint_still_ends(box, trap, exit_code, shown):
    script = f"trap '{trap}' INT; echo ready; while :; do sleep 0.1; done"
    first = box.shell(f'kept=yes; bash -c "{script}"; touch late', blocking=False, wait_sec=0)
    poll_until(box, first, "ready")
    result = box.shell("ctrl+c")
    assert (result["status"], result["exit_code"]) == ("interrupted", exit_code)
    assert shown in result["content"]
    assert output(box, "ls; echo $kept") == "yes\n"


@pytest.mark.parametrize(
    "asker", ["read -p 'Name? ' n; echo hi $n", 'python3 -c \'print("hi", input("Name? "))\'']
)
def test_a_prompt_can_be_answered(box, asker):
    poll_until(box, box.shell(asker, blocking=False, wait_sec=0), "Name? ")
    result = box.shell("世界", blocking=True)
    assert result["exit_code"] == 0 and result["content"].endswith("hi 世界\n")


def test_ctrl_d_ends_a_commands_input(box):
    box.shell("wc -l > count", blocking=False, wait_sec=0)
    box.shell("one\ntwo", wait_sec=0)
    assert box.shell("ctrl+d", blocking=True)["exit_code"] == 0
    assert output(box, "cat count") == "2\n"


def test_text_sent_to_a_running_command_never_becomes_a_command(box):
    box.shell("until test -e go; do sleep 0.05; done", blocking=False, wait_sec=0)
    assert "went to its input" in box.shell("touch typed", wait_sec=0)["notice"]
    box.exec("touch go")
    assert box.shell("", blocking=True)["status"] == "completed"
    assert output(box, "read -t 0.1 left; echo [$left]; ls") == "[]\ngo\n"


def test_very_long_output_keeps_both_ends(box):
    result = box.shell("seq 500000")
    assert result["truncated"] and "bytes dropped" in result["content"]
    assert result["content"].startswith("1\n2\n") and result["content"].endswith("\n500000\n")
    assert len(result["content"]) < 30100


def test_cancelling_a_call_stops_its_command(box):
    number = box.begin("shell", command="kept=yes; touch begun; sleep 60; touch late")
    box.exec("until test -e begun; do sleep 0.02; done")
    box.send(method="notifications/cancelled", params={"requestId": number})
    assert output(box, "ls; echo $kept") == "begun\nyes\n"


def test_a_shell_that_ended_is_started_again_and_says_what_was_lost(each_cubby):
    with ToolBox(each_cubby) as box:
        assert "notice" not in box.shell("cd /tmp; touch /workspace/kept")
        ended = box.shell("exit 3")
        assert (ended["status"], ended["exit_code"]) == ("ended", 3)
        assert "variables and jobs are lost" in box.shell("cd /tmp")["notice"]
        each_cubby.run("box", "stop", "--state", box.state, "default")
        again = box.shell("ls")
        assert again["content"] == "kept\n" and "This is a new shell" in again["notice"]
    with ToolBox(each_cubby) as box:
        assert "This is a new shell" in box.shell("true")["notice"]


def test_a_timeout_interrupts_a_shell_that_its_cpu_limit_has_paused(ordinary_cubby):
    with ToolBox(ordinary_cubby, "--box-cpu", 1) as box:
        result = box.shell("yes >/dev/null | yes >/dev/null", timeout_sec=2)
    assert result["exit_code"] == 130 and "ended" not in result["notice"], result


def test_the_cpu_limit_suspends_no_job(ordinary_cubby):
    with ToolBox(ordinary_cubby, "--box-cpu", 40) as box:
        assert output(box, "for i in $(seq 1200); do /bin/true || echo $?; done; jobs") == ""
