"""A large library is retrained in a Ray task, which reads and commits by itself."""

import subprocess
import sys

from personrec.store.store import StoreConfig
from tests.library.world import USER, World, cut_small, tag, upload

RETRAIN = """
import sys
from personrec.store.store import Store
from personrec.users.writer import Writer
from personrec_services.cluster import ray_session
from personrec_services.settings import PipelineSettings

store, user = sys.argv[1:]
with ray_session(None):
    from personrec_services import pipeline

    pipeline._MAX_RETRAINED_HERE, writer = 0, Writer(Store(store))
    writer.change = None  # This process cannot commit.
    assert pipeline._retrain(PipelineSettings(store=store), True, writer, user, False)
"""


def test_the_task_commits_the_retraining(tmp_path, monkeypatch):
    cut_small(monkeypatch)
    world = World(tmp_path)
    world.store.remember(StoreConfig())
    world.send(upload("a", "anna"), upload("b", "anna"), tag("a", "Anna"))
    assert world.wants_retrain()

    subprocess.run([sys.executable, "-c", RETRAIN, tmp_path, USER], check=True)

    assert not world.wants_retrain()
