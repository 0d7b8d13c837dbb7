import pytest

from tests.support.local_verbs import Local
from tests.support.verb_cases import library


@pytest.fixture(scope="module")
def local():
    return Local(library())
