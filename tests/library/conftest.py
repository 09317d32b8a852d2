import pytest

from tests.library.world import World, cut_small
from tests.store.interleaving import MemoryBlobs


@pytest.fixture(params=["small", "large"])
def world(request, monkeypatch):
    """Each behaviour must hold in a library of any size."""
    if request.param == "large":
        cut_small(monkeypatch)
    return World(None, blobs=MemoryBlobs())


@pytest.fixture
def large_world(monkeypatch):
    cut_small(monkeypatch)
    return World(None, blobs=MemoryBlobs())
