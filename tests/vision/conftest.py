import pytest
import torch

from personrec.models.bundle import Bundle
from personrec.models.networks.weights import read_weights
from personrec.models.specs import SPECS, fetch_weights
from personrec.vision.extractor import Extractor


@pytest.fixture(scope="package")
def extractor(face_models, cache_dir):
    return Extractor(Bundle("all"), models_dir=face_models, cache_dir=cache_dir, device="cpu")


@pytest.fixture(scope="package")
def face_extractor(face_models, cache_dir):
    return Extractor(Bundle("face"), models_dir=face_models, cache_dir=cache_dir, device="cpu")


@pytest.fixture(scope="package")
def weights(face_models, cache_dir):
    threads = torch.get_num_threads()
    # On a busy machine, torch's threads spend most of their time waiting for each other.
    torch.set_num_threads(1)
    yield {spec.role: read_weights(fetch_weights(spec, face_models, cache_dir)) for spec in SPECS}
    torch.set_num_threads(threads)
