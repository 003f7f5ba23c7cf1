import pytest


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    monkeypatch.setenv("FARM_GRACE", "1s")


@pytest.fixture
def local(tmp_path):
    """Makes the entry of a node on this machine, with a folder and locks of its own."""

    def entry(name, **keys):
        folder = tmp_path / "nodes" / name
        return {name: {"workdir": str(folder), "locks": f"{folder}-locks", "slots": 2, **keys}}

    return entry
