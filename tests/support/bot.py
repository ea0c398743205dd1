"""A running `cubby bot`.

with Bot(cubby, model_server, world.entry(allow=["*"]), agent={"timeout": 60}) as bot:
    ...  # bot.kill(), bot.start(), bot.log
"""

import json
import subprocess

from tests.support.service import eventually


class Bot:
    """Keywords are sections of its file. A restart keeps its state."""

    def __init__(self, cubby, model, *platforms, env=None, **sections):
        self.cubby = cubby
        self.env = env or {}
        self.config = {"model": {"url": model.url, "name": "test"}, "platforms": list(platforms)}
        self.config |= sections
        self.file = cubby.home / "bot.yaml"
        self.state = cubby.home / "state"
        self.log_file = cubby.home / "bot.log"
        self.child = None

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    @property
    def flags(self):
        return ["--config", self.file, "--state", self.state]

    def start(self, wait=True):
        """With `wait`, until each platform listens."""
        self.file.write_text(json.dumps(self.config, indent=1, ensure_ascii=False))
        with self.log_file.open("ab") as log:
            ready = self.log.count(" is listening") + len(self.config["platforms"])
            self.child = self.cubby.start(
                "bot", *self.flags, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        if wait:
            eventually(
                lambda: self.log.count(" is listening") >= ready or self.child.poll() is not None
            )
            assert self.child.poll() is None, self.log
        return self

    def kill(self):
        self.child.kill()
        self.child.wait()

    def stop(self):
        if self.child.poll() is None:
            self.child.terminate()
            try:
                assert self.child.wait(30) == 0, self.log
            finally:
                self.kill()
        assert "Sanitizer" not in self.log, self.log
        for platform in self.config["platforms"]:
            assert not platform.get("token") or platform["token"] not in self.log

    def __enter__(self):
        return self.start()

    def __exit__(self, kind, *_):
        if kind:
            print(self.log)
        self.stop()
