import pytest

from tests.recognition.album import Album


@pytest.fixture(params=["quick", "settled"])
def album(request) -> Album:
    """Each behaviour must hold at once, and again after retraining."""
    return Album(settling=request.param == "settled")
