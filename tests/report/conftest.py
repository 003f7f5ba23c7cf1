import pytest

from farm.store.home import Store
from tests.report.recorded import RecordedRun


@pytest.fixture
def store(farm_home):
    return Store(farm_home)


@pytest.fixture
def run(store):
    return RecordedRun(store)
