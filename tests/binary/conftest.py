import pytest

from tests.binary.compiled import Nvcc


@pytest.fixture(scope="session")
def nvcc(toolkit):
    return Nvcc(toolkit)
