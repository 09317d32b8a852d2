import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from personrec.errors import SetupError
from personrec.library.library import Library, Policy
from personrec.store.store import Store
from tests.library.world import USER, World, at, event, tag, upload
from tests.store.searching import everything_in

FORMAT_1 = Path(__file__).parent / "format-1"


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    for each in (upload("a", "anna", 1), upload("b", "anna", 2), tag("a", "Anna", 3)):
        world.send(each)
    world.restart()
    return world


def commits(folder):
    return sorted(folder.glob("users/*/*.parquet"))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    column = pq.read_metadata(path).row_group(0).column(5)
    content[column.data_page_offset + column.total_compressed_size - 10] ^= 1
    path.write_bytes(content)


def make_newer(path):
    table = pq.read_table(path)
    pq.write_table(table.replace_schema_metadata({**table.schema.metadata, b"format": b"2"}), path)


DAMAGES = {
    "truncated": (lambda path: path.write_bytes(path.read_bytes()[:100]), "store_damaged"),
    "missing": (Path.unlink, "store_damaged"),
    "one bit": (flip_a_bit, "store_damaged"),
    "misplaced": (lambda path: shutil.copy(path.with_stem("000000000001"), path), "store_damaged"),
    "newer": (make_newer, "store_too_new"),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_an_unreadable_file_is_named_and_fails_only_its_user(world, tmp_path, damage):
    spoil, reason = DAMAGES[damage]
    spoil(path := commits(tmp_path)[1])

    failure = world.send(upload("c", "anna", 4)).failures[0]

    assert (failure.reason, failure.retryable) == (reason, True)
    assert str(path.relative_to(tmp_path)) in failure.message
    assert world.tagger.apply("other", [upload("c", "anna", user_id="other")]).records


def test_erasure_works_on_a_damaged_store(world, tmp_path):
    commits(tmp_path)[0].write_bytes(b"anna, in a file that is no commit")

    outcome = world.send(upload("c", "anna", 4), event("user.erased", 5))

    assert list(outcome.failures) == [0]
    assert len(world.settle()) == 1
    assert world.names() == {}
    assert world.records["a"].revision == 4
    assert b"anna" not in everything_in(tmp_path).lower()


@pytest.mark.parametrize("minute", [1, 10**7], ids=["on time", "from a fast clock"])
def test_a_replayed_erasure_does_not_wipe_a_damaged_store(tmp_path, minute):
    world = World(tmp_path, clock_ns=lambda: int(at(4).timestamp()) * 10**9)
    world.send(erasure := event("user.erased", minute))
    world.send(upload("a", "anna", 2))
    world.send(upload("b", "anna", 3))
    commits(tmp_path)[-1].write_bytes(b"")
    world.restart()

    assert world.send(erasure).failures[0].reason == "store_damaged"
    assert len(commits(tmp_path)) == 3


def test_a_newer_store_is_refused_by_name(tmp_path):
    (tmp_path / "store.json").write_text('{"format": 2}')
    with pytest.raises(SetupError, match=r"store\.json has format 2"):
        Store(str(tmp_path)).config()


def test_a_retraining_rewrites_no_cues(world, tmp_path):
    before = commits(tmp_path)
    world.settle()
    [new] = set(commits(tmp_path)) - set(before)
    assert "cues" not in pq.read_table(new)["table"].to_pylist()


def test_a_store_of_format_1_opens_whole_and_takes_new_events(tmp_path):
    shutil.copytree(FORMAT_1 / "store", tmp_path, dirs_exist_ok=True)
    expected = json.loads((FORMAT_1 / "expected.json").read_text())
    world = World(tmp_path)
    state = world.state()

    records = Library(USER, state, Policy()).records(0)

    assert {record.photo_id: record.model_dump(mode="json") for record in records} == expected["records"]
    assert {name: len(table) for name, table in state.tables.items()} == expected["rows"]
    assert state.cues["a"].instances.cues["face"][0].tolist() == expected["a_face"]
    assert [world.store.history(user).owner() for user in (USER, "erased")] == [USER, None]
    assert world.store.config().consent == "assumed"
    world.send(
        event("photo.restored", 99, photo_id="trashed"),
        upload("deleted", "anna", 1),
        upload("awaited", "", 99),
    )
    world.settle()
    assert world.names()["trashed"] == "Cleo"
    assert "deleted" not in world.names()
    assert not world.tagger.apply("erased", [upload("a", "anna", 1, user_id="erased")]).records
