import pytest

from support import repairs


@pytest.fixture(scope="module", autouse=True)
def shared_runners():
    yield
    repairs.close_runners()
