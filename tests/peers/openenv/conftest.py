"""One service for the suite, and the real client on it."""

import pytest
from openenv.core.generic_client import GenericEnvClient

from tests.support.build import CUBBY, Cubby
from tests.support.service import Service


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    with Service(Cubby(CUBBY, tmp_path_factory.mktemp("openenv"))) as started:
        yield started


@pytest.fixture
def base(service):
    return f"{service.url}/openenv/devops"


@pytest.fixture
def client(service, base):
    with GenericEnvClient(base, headers=service.bearer).sync() as connected:
        yield connected
