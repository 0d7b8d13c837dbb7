import pytest

from tests.support.verb_cases import library
from tests.support.zeus_server import ZeusServer


@pytest.fixture(scope="package")
def server():
    with ZeusServer(library()) as running:
        yield running
