import pytest

from tests.library.world import World


@pytest.fixture
def world(tmp_path):
    return World(tmp_path / "store")
