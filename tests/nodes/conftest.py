import os
from contextlib import ExitStack, closing

import pytest

from tests.nodes.driver import Driver


@pytest.fixture
def drive(tmp_path):
    """Gives a `Driver` for an inventory entry. Each `owner` has a store of its own."""
    with ExitStack() as drivers:

        def open_driver(keys=None, environment=None, owner="store"):
            keys = keys or {"locks": str(tmp_path / "locks")}
            return drivers.enter_context(
                closing(Driver(tmp_path / owner, keys, environment, owner))
            )

        yield open_driver


@pytest.fixture
def local(drive):
    driver = drive()
    yield driver
    driver.host.sweep(keep=())


@pytest.fixture
def type_in(tmp_path):
    """Puts text on this process's real standard input."""
    original = os.dup(0)

    def put(text):
        (tmp_path / "typed").write_text(text)
        with (tmp_path / "typed").open() as file:
            os.dup2(file.fileno(), 0)

    yield put
    os.dup2(original, 0)
    os.close(original)
