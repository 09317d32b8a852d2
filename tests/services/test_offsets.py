"""The group's offsets: which store they belong to, and what they leave as lag."""

import json
import shutil
from contextlib import closing

import pytest
from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from typer.testing import CliRunner

from personrec.errors import SetupError
from personrec.store.store import Store
from personrec_services.cli import app
from personrec_services.kafka.binding import check_binding
from tests.services.harness import Topics, event, flags
from tests.services.live_shard import LiveShard, serve_settings


@pytest.fixture
def topics(broker, tmp_path):
    """With one upload served into the store `real`."""
    with Topics(broker, partitions=1) as made:
        made.send(event("photo.uploaded", "ann", photo_id="p", uri="anna"))
        with LiveShard(made, tmp_path / "real") as shard:
            shard.eventually(made.is_consumed)
        yield made


def check(topics, folder, **options):
    check_binding(serve_settings(topics, folder, **options), Store(str(folder)))


def serve(topics, **options):
    given = {**topics.options, "group": topics.group, "consent": "assumed", **options}
    return CliRunner().invoke(app, ["serve", *flags(**given)])


def test_a_store_and_its_group_stay_together_until_rebound(topics, tmp_path, broker):
    topics.send(event("user.erased", "ann"))
    check(topics, tmp_path / "real")

    mistyped = serve(topics, store=tmp_path / "stroe").exception
    assert isinstance(mistyped, SetupError)
    assert "another store" in str(mistyped) and "new --group" in str(mistyped)
    assert not (tmp_path / "stroe").exists()
    broker.create_topic(f"{topics.group}.other", 1)
    for moved in ({"group": "other"}, {"events_topic": f"{topics.group}.other"}):
        with pytest.raises(SetupError, match=f"belongs to the group '{topics.group}'"):
            check(topics, tmp_path / "real", **moved)
    # One that got past its start-up, before the group had offsets, stops when it is given a partition.
    with LiveShard(topics, tmp_path / "rival") as shard, pytest.raises(SetupError, match="another store"):
        shard.run.result(90)
    assert (topics.committed(), topics.receipts.values()) == ([(1, 2)], [])

    assert serve(topics, store=tmp_path / "fresh", rebind=True).exit_code == 0

    check(topics, tmp_path / "fresh")
    with pytest.raises(SetupError, match="another store"):
        check(topics, tmp_path / "real")
    assert topics.committed() == [(1, 2)]
    with LiveShard(topics, tmp_path / "fresh") as shard:
        shard.eventually(topics.is_consumed)
        assert "stop it before --rebind" in str(serve(topics, store=tmp_path / "real", rebind=True).exception)


def test_offsets_without_an_id_suit_only_a_store_that_has_been_served(topics, tmp_path, broker):
    with closing(KafkaConsumer(bootstrap_servers=broker.address, group_id=topics.group)) as tool:
        tool.commit({TopicPartition(topics.options["events_topic"], 0): OffsetAndMetadata(1, "", -1)})
    released = shutil.copytree(tmp_path / "real", tmp_path / "released", ignore=lambda *_: ["binding.json"])

    check(topics, tmp_path / "real")
    check(topics, released)
    with pytest.raises(SetupError, match="another store"):
        check(topics, tmp_path / "stroe")


def test_behind_a_transactional_producer_no_lag_is_left(topics, tmp_path, broker):
    with closing(KafkaProducer(bootstrap_servers=broker.address, transactional_id=topics.group)) as producer:
        producer.init_transactions()
        for photo_id, end in (("kept", producer.commit_transaction), ("aborted", producer.abort_transaction)):
            producer.begin_transaction()
            sent = json.dumps(event("photo.uploaded", "ann", photo_id=photo_id, uri="anna"))
            producer.send(topics.options["events_topic"], sent.encode(), b"ann").get()
            end()
    with LiveShard(topics, tmp_path / "real") as shard:
        shard.eventually(lambda: topics.committed() == [(5, 5)] and shard.lags() == [0])
    assert set(topics.photos()) == {("ann", "p"), ("ann", "kept")}
