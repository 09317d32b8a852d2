import pytest

from personrec.errors import SetupError
from personrec_services.extraction.resources import plan_resources
from personrec_services.settings import PipelineSettings

LARGE_GPU_NODE = {"CPU": 16.0, "GPU": 1.0}


def allotted(nodes, **options):
    return plan_resources(PipelineSettings(store="store", **options), nodes)


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ([{"CPU": 2.0}], (2, 0, 1)),
        ([{}, {"CPU": 16.0}, {"CPU": 6.0}], (4, 0, 5)),
        ([{"CPU": 64.0}, LARGE_GPU_NODE, LARGE_GPU_NODE], (4, 0.25, 8)),
        ([{"CPU": 12.0, "GPU": 2.0}], (2, 0.33, 6)),
        ([{"CPU": 4.0, "GPU": 4.0}], (1, 1, 4)),
    ],
)
def test_defaults_fill_the_cluster_and_several_extractors_feed_a_gpu(nodes, expected):
    assert allotted(nodes) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"max_extractors": 2}, (4, 1, 2)),
        ({"extractor_cpus": 8}, (8, 1, 2)),
        ({"extractor_gpus": 0.4}, (4, 0.4, 4)),
        ({"device": "cpu"}, (4, 0, 8)),
    ],
)
def test_a_gpu_is_shared_unasked_only_when_no_size_is_set(options, expected):
    assert allotted([LARGE_GPU_NODE] * 2, **options) == expected


def test_only_a_cluster_may_yet_grow_to_fit_an_extractor():
    with pytest.raises(SetupError, match="cannot fit an extractor with 8 cores"):
        allotted([{"CPU": 2.0}], extractor_cpus=8)
    assert allotted([{"CPU": 2.0}], extractor_cpus=8, ray_address="auto") == (8, 0, 1)
