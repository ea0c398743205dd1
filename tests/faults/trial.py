"""One run with one fault, across a plugin, a host and a box service, and what must hold after."""

import json
import os
import re
import signal
import stat
import subprocess
import tempfile
import time
import traceback
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from tests.faults import census, disk
from tests.faults.relay import Relay, Step
from tests.support.build import BUILD, CUBBY, Cubby
from tests.support.model_server import ModelServer, Reply, call
from tests.support.processes import descendants
from tests.support.service import Service, eventually

PROGRAMS = {"pipeline": CUBBY, "agent": BUILD / "bin/agent_chat"}
FILES = {"a.txt": b"attached\n", "b.bin": bytes(300_000)}
MAKE = "echo first >>ran; {} >a.txt; head -c 300000 /dev/zero >b.bin"
ENDING_MARGIN_S = 5
WAIT_S = 90
VICTIMS = {
    "kill-plugin": "plugin",
    "kill-host": "host",
    "kill-service": "service",
    "cancel": "host",
}


class Case(NamedTuple):
    kind: str
    fault: str = "none"
    step: Step | None = None

    def __str__(self):
        return f"{self.kind} {self.fault} {self.step}"


class Trial:
    """A first turn that meets the fault; the mending that an operator would do; a second turn."""

    def __init__(self, case, home, stack, run_s):
        self.case, self.home, self.stack, self.run_s = case, home, stack, run_s
        self.disk, self.cubby = home / "disk", Cubby(CUBBY, home)
        self.steps, self.groups, self.taken = [], set(), []
        self.armed, self.struck, self.made, self.accepted = True, False, False, False
        self.files, self.registered = dict(FILES), 0
        self.told = False  # The plugin had the files' ids before the fault.
        self.service = Service(self.cubby, "--min-free-disk=0", name="disk/boxes")
        self.service.log = home / "service.log"
        self.host = self.plugin = None
        self.model = stack.enter_context(ModelServer(self.answer))
        self.to_host = stack.enter_context(Relay("host", self.on_step, self.on_run))
        self.to_boxes = stack.enter_context(Relay("boxes", self.on_step))
        stack.callback(self.kill_all)

    def first_command(self, message):
        """It copies the attachment, unless a fault kept that out and the model was told so."""
        if self.struck and "import failed" in message:
            self.files["a.txt"] = b"missing\n"
            return MAKE.format("echo missing")
        return MAKE.format("cat inbox/in.txt")

    def answer(self, body):
        """The model. It never repeats a command, and tries a failed export once more."""
        messages = body["messages"]
        asked = max(i for i, message in enumerate(messages) if message["role"] == "user")
        results = [message["content"] for message in messages[asked:] if message["role"] == "tool"]
        message = json.dumps(messages[asked])
        again = "once more" in message
        if not results:
            command = "echo second >>ran" if again else self.first_command(message)
            return Reply(calls=[call("exec", command=command)])
        if again or not re.search(r'"exit_code": ?0', results[0]):
            return "That is all."
        self.made = True
        if len(results) == 1 or (len(results) == 2 and results[1].startswith("Error")):
            return Reply(calls=[call("export_box_files", paths=[f"/workspace/{n}" for n in FILES])])
        return "Here they are."

    def on_run(self, context):
        if self.armed and self.case.fault == "timeout":
            context["runtime"]["deadline_at"] = time.time() + self.run_s + ENDING_MARGIN_S

    def on_step(self, passage):
        step, good = passage.step, passage.frame.get("code") == 0
        exported = (step.name, step.moment) == ("export_box_files", "after") and good
        self.accepted |= exported or step.name == "remove_exported"
        if self.armed:
            self.steps.append(step)
        self.told |= exported and not self.struck
        if self.armed and step == self.case.step:
            self.struck, self.registered = True, self.registrations()
            FAULTS[self.case.fault](self, passage)
        else:
            passage.forward()

    def log(self, name):
        return self.stack.enter_context((self.home / f"{name}.log").open("ab"))

    def logs(self):
        return "".join(path.read_text(errors="replace") for path in self.home.glob("*.log"))

    def registrations(self):
        return self.logs().count("is registered with its host")

    def type(self, *lines):
        """Gives lines to the host, and waits until it has dealt with them or has ended."""
        log = self.home / "host.log"
        before = log.read_bytes().count(b"/quit")
        with suppress(BrokenPipeError):
            os.write(self.host.stdin.fileno(), "\n".join([*lines, "/help\n"]).encode())
        eventually(
            lambda: self.host.poll() is not None or log.read_bytes().count(b"/quit") > before,
            WAIT_S,
        )

    def start_host(self):
        flags = {"listen": "127.0.0.1:0", "box": self.to_boxes.address, "model": "test"}
        flags |= {"model-url": self.model.url, "state": "disk/host", "out": "disk/out"}
        log = self.log("host")
        start = log.tell()
        self.host = Cubby(PROGRAMS[self.case.kind], self.home).start(
            "chat",
            *(f"--{flag}={value}" for flag, value in flags.items()),
            env=self.service.env,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
        )
        self.stack.callback(self.host.stdin.close)

        def listening():
            text = Path(log.name).read_bytes()[start:].decode()
            assert self.host.poll() is None, "the host did not start"
            return re.search(r"TOKEN=(\w+).*a plugin at (\S+)\n", text, re.S)

        self.to_host.token, self.to_host.url = eventually(listening).groups()

    def start_what_is_down(self):
        if not self.service.child or self.service.child.poll() is not None:
            self.service.start()
            self.groups |= census.cgroups(self.service.child.pid)
            self.to_boxes.url = f"ws://{self.service.address}/cubby/ws"
            self.to_boxes.token = self.service.token
        if not self.host or self.host.poll() is not None:
            self.start_host()
        if not self.plugin or self.plugin.poll() is not None:
            arguments = ["run", BUILD / "lib/cubby-agent.so", "--host", self.to_host.address]
            env = {"CUBBY_TOKEN": "relayed"}
            self.plugin = self.cubby.start(*arguments, env=env, stderr=self.log("plugin"))

    def processes(self):
        return {"host": self.host, "plugin": self.plugin, "service": self.service.child}

    def kill_all(self):
        for process in filter(None, self.processes().values()):
            process.kill()
            process.wait()

    def take_files(self):
        """Moves delivered files away, as their user would."""
        for path in self.disk.glob("out/[!.]*"):
            self.taken.append((path.name, path.read_bytes()))
            path.unlink()

    def descriptors(self):
        return {name: len(census.descriptors(one.pid)) for name, one in self.processes().items()}

    def mend(self):
        """A turn can end before a cut connection is noticed. The next must not be sent on it."""
        victim = VICTIMS.get(self.case.fault) if self.struck else None
        for name, process in self.processes().items():
            if name == victim:
                process.wait(WAIT_S)
            else:
                assert process.poll() is None, f"the {name} died"
        if victim == "service":
            eventually(lambda: not self.to_boxes.lines, WAIT_S)
        self.take_files()
        disk.relieve(self.disk)
        self.start_what_is_down()
        dropped = self.struck and (self.case.fault, self.case.step.link) == ("drop", "host")
        if dropped or victim == "plugin":
            eventually(lambda: self.registrations() > self.registered, WAIT_S)

    def play(self):
        (self.home / "in.txt").write_bytes(FILES["a.txt"])
        self.start_what_is_down()
        self.type("/attach in.txt", "Make the files")
        self.armed = False
        self.mend()
        self.type("Run a command once more")
        self.take_files()

    def check_files(self):
        """Gives what became of them."""
        (workspace,) = self.disk.glob("boxes/boxes/*/workspace")
        ran = (workspace / "ran").read_text().split() if (workspace / "ran").exists() else []
        assert ran in (["first", "second"], ["second"]), f"the commands that ran are {ran}"
        left = [*self.disk.glob("out/*"), *self.disk.glob("host/chat/spool/*")]
        assert not left, f"{left} is left"
        assert workspace.stat().st_mode & stat.S_IWUSR, "the workspace is left read-only"
        for name, data in self.files.items() if self.made else ():
            assert (workspace / name).exists(), f"{name} is lost"
            assert (workspace / name).read_bytes() == data, f"{name} is damaged"
        if self.accepted or self.taken:
            sizes = [(name, len(data)) for name, data in self.taken]
            assert sorted(self.taken) == sorted(self.files.items()), f"the user got {sizes}"
            late = "which was waiting" in self.logs()
            if self.case[:2] == ("pipeline", "cancel") and self.told:
                assert not late, "the stopped run did not send the files that it had"
            return "delivered after the run" if late else "delivered by the run"
        return "only in the box" if self.made else "never exported"

    def check_descriptors(self, most):
        with suppress(AssertionError):
            eventually(lambda: all(n <= most[name] for name, n in self.descriptors().items()), 10)
            return
        held = {name: census.descriptors(one.pid) for name, one in self.processes().items()}
        raise AssertionError(f"more descriptors than {most}: {held}")

    def stop(self):
        self.host.stdin.close()
        assert self.host.wait(WAIT_S) in (0, 1), "the host crashed"
        self.plugin.terminate()
        assert self.plugin.wait(WAIT_S) == 0, "the plugin crashed"
        self.service.stop()
        with suppress(AssertionError):
            eventually(lambda: not descendants(os.getpid()), 10)
        left = descendants(os.getpid())
        assert not left, f"processes are left: {left}"
        assert not any(map(Path.exists, self.groups)), f"cgroups are left among {self.groups}"
        assert "Sanitizer" not in self.logs(), "a sanitizer spoke"


def then_forward(act):
    def fault(trial, passage):
        act(trial)
        passage.forward()

    return fault


def kill(name):
    def act(trial):
        process = trial.processes()[name]
        process.kill()
        process.wait()

    return then_forward(act)


FAULTS = {
    "error": lambda _trial, passage: passage.refuse(),
    "timeout": lambda _trial, _passage: None,
    "drop": lambda _trial, passage: passage.line.drop(),
    "kill-plugin": kill("plugin"),
    "kill-host": kill("host"),
    "kill-service": kill("service"),
    "full-disk": then_forward(lambda trial: disk.fill(trial.disk)),
    "cancel": then_forward(lambda trial: trial.host.send_signal(signal.SIGINT)),
}


class Result(NamedTuple):
    case: Case
    fate: str
    trouble: str | None = None
    steps: tuple = ()
    descriptors: dict | None = None


def attempt(case, most_descriptors, run_s):
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cubby-sweep-")))
        stack.enter_context(disk.mounted(home / "disk"))
        mounts = Path("/proc/self/mountinfo").read_text()
        trial = Trial(case, home, stack, run_s)
        try:
            trial.play()
            fate = trial.check_files()
            if most_descriptors:
                trial.check_descriptors(most_descriptors)
            descriptors = trial.descriptors()
            trial.stop()
            assert Path("/proc/self/mountinfo").read_text() == mounts, "a mount is left"
        except (AssertionError, OSError, ValueError, subprocess.TimeoutExpired):
            return Result(case, "FAILED", traceback.format_exc() + trial.logs())
        fate = fate if trial.struck or not case.step else "step not reached"
        return Result(case, fate, None, tuple(trial.steps), descriptors)


def judge(case, most_descriptors=None):
    """On a slow machine, a run that is to time out may do so before its step: give it longer."""
    for run_s in (1, 4, 16):
        result = attempt(case, most_descriptors, run_s)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        if result.fate != "step not reached" or case.fault != "timeout":
            break
    return result
