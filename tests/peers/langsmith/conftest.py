import inspect

import pytest

from tests.peers.langsmith.clients import CLIENTS, connect
from tests.support.build import CUBBY, Cubby
from tests.support.service import Service


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(obj):
    """LangChain's suite leaves its coroutines unmarked."""
    if inspect.iscoroutinefunction(obj):
        pytest.mark.asyncio(obj)


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    with Service(Cubby(CUBBY, tmp_path_factory.mktemp("service"))) as running:
        yield running


@pytest.fixture(scope="session")
def client(service):
    with connect(service) as connected:
        yield connected


@pytest.fixture
def box(client):
    with client.sandbox() as made:
        yield made


@pytest.fixture(params=CLIENTS)
def transport(request):
    return request.param


@pytest.fixture
def each_box(service, transport):
    """A box over each transport."""
    with connect(service, transport) as client, client.sandbox() as made:
        yield made
