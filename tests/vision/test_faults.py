"""Networks that answer wrongly, and CUDA cuda_graphs that cannot be kept."""

import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from personrec.arrays import to_int8
from personrec.errors import SetupError
from personrec.models.bundle import Bundle
from personrec.models.engines import cuda_graphs
from personrec.models.engines.batched import BatchedEngine
from personrec.models.specs import SPECS
from personrec.vision.extractor import Extractor
from tests.vision.scenes import ASTRONAUT, photo

ROLES = [spec.role for spec in SPECS]


def spoilt(engine, role, spoil):
    def bind(photos):
        def run(requests):
            outputs = zip(requests, engine.bind(photos)(requests), strict=True)
            return [spoil(output) if request.role == role else output for (_, request), output in outputs]

        return run

    return SimpleNamespace(bind=bind, batch_size=1, concurrency=1)


@pytest.mark.parametrize("role", ROLES)
def test_no_extractor_starts_with_a_network_that_says_nothing(extractor, cache_dir, monkeypatch, role):
    faint = role in ("people", "faces")
    engines = spoilt(extractor.engine, role, lambda output: output * 1e-6 * faint), None
    monkeypatch.setattr("personrec.vision.extractor._open_engines", lambda *_: engines)
    with pytest.raises(SetupError, match="built-in picture"):
        Extractor(Bundle("all"), cache_dir=cache_dir)


@pytest.mark.parametrize("role", ["face cue", "appearance cues"])
def test_a_device_must_agree_with_the_cpu(extractor, weights, cache_dir, monkeypatch, role):
    engines = [extractor.engine, BatchedEngine(weights, "cpu", half=False)]
    monkeypatch.setattr("personrec.vision.extractor._open_engines", lambda *_: engines)
    Extractor(Bundle("all"), cache_dir=cache_dir)

    engines[0] = spoilt(extractor.engine, role, lambda output: np.abs(np.roll(output, 1, axis=-1)))
    with pytest.raises(SetupError, match="not the CPU's"):
        Extractor(Bundle("all"), cache_dir=cache_dir)


@pytest.mark.parametrize("role", ROLES)
def test_an_answer_that_is_not_finite_is_a_fault_and_no_result(extractor, cache_dir, role):
    engine = spoilt(extractor.engine, role, lambda output: output * np.nan)
    with pytest.raises(FloatingPointError):
        Extractor(Bundle("all"), cache_dir=cache_dir, engine=engine).extract([photo(ASTRONAUT)])


def test_no_vector_that_is_not_finite_becomes_a_cue():
    with pytest.raises(FloatingPointError):
        to_int8(np.float32([[1, np.inf]]))


def test_recordings_are_never_dropped_and_other_shapes_run_eagerly(weights, monkeypatch):
    attempts, replays = [], weakref.WeakSet()

    def record(work):
        attempts.append(side := work.args[0].shape[1])
        if side == 64:
            raise RuntimeError("operation not permitted when stream is capturing")
        replays.add(replay := lambda: work())
        return replay

    monkeypatch.setattr(cuda_graphs, "_MAX_GRAPHS", 3)
    eager, recorded = (
        cuda_graphs.CudaGraphCache({"faces": weights["faces"]}, torch.device("cpu"), torch.float32)
        for _ in range(2)
    )
    recorded._graphs = SimpleNamespace(record=record)
    for side in (32, 64, 96, 128, 160) * 2:
        crops = torch.rand((1, side, side, 3)) * 255
        assert torch.equal(recorded.run("faces", crops), eager.run("faces", crops))
    assert (attempts, len(replays)) == ([32, 64, 96], 2)
