"""`serve` and `replay` on a real multi-node Ray cluster."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from tests.services.harness import COMMAND, flags, last_records
from tests.services.ray_cluster import ray_cluster
from tests.services.storm import Storm


@pytest.fixture(scope="module")
def cluster():
    with ray_cluster() as running:
        yield running


def extractors(root):
    found = []
    for process in root.children(recursive=True):
        with suppress(psutil.Error, IndexError):
            found += [process] * process.cmdline()[0].startswith("ray::ExtractorActor")
    return found


def test_replay_runs_as_a_ray_job(cluster, tmp_path, sample, face_models, cache_dir):
    _, dashboard, env, _ = cluster
    options = {
        "store": tmp_path / "store",
        "out": tmp_path / "out",
        "photo_root": sample,
        "cache_dir": cache_dir,
    }
    replay = [
        *COMMAND,
        "replay",
        sample / "known",
        *flags(models=face_models, cues="face", shards=2, **options),
    ]
    submit = [Path(sys.executable).with_name("ray"), "job", "submit", "--address", dashboard, "--", *replay]

    job = subprocess.run(submit, env={**os.environ, **env}, capture_output=True, text=True, timeout=300)

    assert job.returncode == 0, job.stdout + job.stderr
    assert {user: len(r["people"]) for (user, _), r in last_records(tmp_path / "out").items()} == {
        "Eileen": 1,
        "Grace": 1,
    }


def test_the_pool_grows_on_gpu_nodes_outlives_one_and_shrinks(
    cluster, tmp_path, broker, face_models, cache_dir
):
    address, _, env, root = cluster
    with ExitStack() as stack:
        options = {"ray_address": address, "extractor_gpus": 0.5, "cache_dir": cache_dir, "min_extractors": 0}
        # Photos wait only if the users' turns hold more than one extractor takes at once.
        options["users"] = [f"user-{number}" for number in range(16)]
        storm = Storm(
            stack, tmp_path, broker, face_models, env=env, extractor_idle_s=2, session_timeout_s=4, **options
        )
        service = storm.service
        assert service.metric("extractors") == 0
        storm.photos.on_request = lambda path: time.sleep(2)
        storm.send_some(240)

        service.eventually(lambda: service.metric('extractors{actor="pool",state="ready"}') == 2)
        nodes = [process.parent() for process in extractors(root)]
        assert len(set(nodes)) == 2
        assert all("GPU,1" in " ".join(node.cmdline()) for node in nodes)
        assert not storm.topics.is_consumed()
        for process in [nodes[0], *nodes[0].children(recursive=True)]:
            process.kill()
        storm.photos.on_request = lambda path: None

        storm.check()
        assert service.metric("extractor_crashes_total") >= 1
        service.eventually(lambda: service.metric("extractors") == 0 and not extractors(root))
