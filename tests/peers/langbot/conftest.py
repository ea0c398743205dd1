"""One LangBot for the whole suite, since it is slow to start. Tests add bots of their own.

LangBot has `cubby serve` as its Box runtime, except in the first test and the last ones.
"""

import secrets
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest

from tests.peers.langbot.application import BOX_PORT, PLUGIN, LangBot, require_loopback_only, until
from tests.peers.langbot.platforms import HttpBot, OneBotGroup
from tests.peers.langbot.website import Website
from tests.support.build import BUILD, CUBBY, Cubby
from tests.support.model_server import ModelServer
from tests.support.service import Service


def pytest_configure(config):
    config.addinivalue_line("markers", "before_the_service: LangBot has never had a Box runtime")
    config.addinivalue_line("markers", "after_the_service: `cubby serve` has stopped for good")


def pytest_collection_modifyitems(items):
    """Tests that need no LangBot run while it waits to look for its Box runtime again."""

    def place(item):
        if item.get_closest_marker("before_the_service"):
            return 0
        if item.get_closest_marker("after_the_service"):
            return 3
        return 2 if "application" in item.fixturenames else 1

    items.sort(key=place)


class BoxRuntime(Service):
    def ensure_started(self):
        if not self.child:
            self.start()

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()


@pytest.fixture(scope="session")
def site_folder():
    """Holds LangBot's data and the service's state. A box's user must be able to enter it."""
    require_loopback_only()
    folder = Path(tempfile.mkdtemp(prefix="cubby-langbot-"))
    folder.chmod(0o755)
    yield folder
    subprocess.run(["chmod", "-R", "u+rwX", folder], check=False)
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def website():
    with Website() as server:
        yield server


@pytest.fixture(scope="session")
def box_service(site_folder):
    """`cubby serve`, where LangBot looks for its Box runtime. `langbot` starts it."""
    service = BoxRuntime(Cubby(CUBBY, site_folder))
    service.port = BOX_PORT
    with ExitStack() as ending:
        ending.push(service)
        yield service


@pytest.fixture(scope="session")
def application(site_folder, box_service, website):
    langbot = LangBot(site_folder, box_service.token, marketplace_url=website.url)
    try:
        langbot.start()
        yield langbot
    finally:
        langbot.stop()


@pytest.fixture
def langbot(application, box_service, request):
    """The running LangBot. A test that fails shows what LangBot logged meanwhile."""
    logs = {p.log: p.log.stat().st_size for p in (application.core, application.runtime)}
    if request.node.get_closest_marker("before_the_service"):
        request.addfinalizer(box_service.ensure_started)
    elif not request.node.get_closest_marker("after_the_service"):
        box_service.ensure_started()
        until(application.box_is_available, "LangBot to find its Box runtime")
    yield application
    for log, start in logs.items():
        lines = log.read_bytes()[start:].decode(errors="replace").splitlines()
        telling = (line for line in lines if " 1.1 20" not in line and not line.startswith("  "))
        print(*[line[:400] for line in telling][-60:], sep="\n")


@pytest.fixture(scope="session")
def package():
    return BUILD / "cubby-agent.lbpkg"


@pytest.fixture(scope="session")
def runner(application, package):
    """The id of Cubby's runner, once its package has been uploaded."""
    return application.upload(package)


@pytest.fixture
def worker(langbot, runner):
    return langbot.worker(PLUGIN)


@pytest.fixture
def add_model(langbot):
    """Serves a model of tests.peers.langbot.models, and gives its id in LangBot."""
    with ExitStack() as servers:
        yield lambda model: langbot.add_model(
            f"model-{secrets.token_hex(4)}", servers.enter_context(ModelServer(model)).url
        )


@pytest.fixture
def add_target(langbot, runner, add_model):
    """Makes a pipeline, or an Agent, that Cubby runs with a model and settings."""

    def add(model, settings=None, fallbacks=(), kind="pipeline"):
        models = {"primary": add_model(model), "fallbacks": list(fallbacks)}
        make = langbot.add_agent if kind == "agent" else langbot.add_pipeline
        return make(runner, {"model": models} | (settings or {}))

    return add


@pytest.fixture
def http_bot(langbot, website, add_target):
    """`http_bot(model).chat().ask("Hello")`, on an adapter that streams."""
    return lambda *arguments, **more: HttpBot(langbot, website, add_target(*arguments, **more))


@pytest.fixture
def onebot_group(langbot, add_target):
    """`onebot_group(model).ask("Hello")`, on an adapter that does not stream."""
    with ExitStack() as groups:
        yield lambda *arguments, **more: groups.enter_context(
            closing(OneBotGroup(langbot, add_target(*arguments, **more)))
        )
