"""A test that takes `world` runs on each platform. `@pytest.mark.has("threads")` chooses some."""

from contextlib import ExitStack, closing

import pytest

from tests.support.obedient_model import ObedientModel
from tests.support.platforms import matrix, onebot, telegram

# Each of these modules has a `World`, and `server`: a context manager that
# takes a folder, and gives what its `World` is made from.
MODULES = {"matrix": matrix, "telegram": telegram, "onebot": onebot}


def pytest_configure(config):
    config.addinivalue_line("markers", "has(*features): runs on the platforms that have these")
    config.addinivalue_line("markers", "on(*types): runs on these platforms alone")


def pytest_generate_tests(metafunc):
    if "world" in metafunc.fixturenames:
        wanted = {one for mark in metafunc.definition.iter_markers("has") for one in mark.args}
        only = metafunc.definition.get_closest_marker("on")
        names = [
            name
            for name, module in MODULES.items()
            if wanted <= module.World.has and (not only or name in only.args)
        ]
        metafunc.parametrize("world", names, indirect=True)


@pytest.fixture(scope="session")
def open_world(tmp_path_factory):
    """Makes a world of the named type. Each type's server starts once."""
    servers = {}
    with ExitStack() as stack:

        def make(name):
            if name not in servers:
                folder = tmp_path_factory.mktemp(name)
                servers[name] = stack.enter_context(MODULES[name].server(folder))
            return closing(MODULES[name].World(servers[name]))

        yield make


@pytest.fixture
def world(request, open_world):
    with open_world(request.param) as opened:
        yield opened


@pytest.fixture
def model():
    with ObedientModel() as server:
        yield server
