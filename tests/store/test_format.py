import json
import shutil
from dataclasses import asdict
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from personrec.errors import SetupError
from personrec.library.library import Library
from personrec.store.log import user_key
from personrec.store.store import Store
from personrec.users.inspection import health
from tests.library.world import USER, World, all_entries, at, cut_small, event, tag, upload
from tests.store.interleaving import MemoryBlobs, Process, Stepped
from tests.store.searching import everything_in

FORMAT_1, FORMAT_2 = (Path(__file__).parent / f"format-{number}" for number in (1, 2))


@pytest.fixture
def world(tmp_path, monkeypatch):
    cut_small(monkeypatch)
    world = World(tmp_path)
    for each in (upload("a", "anna", 1), upload("b", "anna", 2), tag("a", "Anna", 3)):
        world.send(each)
    world.restart()
    return world


def commits(folder):
    return sorted(folder.glob("users/*/*.parquet"))


def segments(folder, family):
    return sorted(folder.glob(f"segments/*/{family}-*.parquet"))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    column = pq.read_metadata(path).row_group(0).column(0)
    content[column.data_page_offset + column.total_compressed_size - 2] ^= 1
    path.write_bytes(content)


def rewrite(path, change=lambda name, rows: rows, **metadata):
    """As another release would have written it."""
    whole = pq.read_table(path)
    tables = {
        name: change(name, whole[name][0].as_py(maps_as_pydicts="strict")) for name in whole.column_names
    }
    columns = {
        name: pa.array(
            [rows],
            pa.list_(
                pa.struct(
                    {
                        field: whole[name].type.value_type[field].type
                        if field in whole[name].type.value_type.names
                        else pa.string()
                        for field in rows[0]
                    }
                )
            ),
        )
        for name, rows in tables.items()
    }
    marks = {key.decode(): value for key, value in pq.read_metadata(path).metadata.items()}
    pq.write_table(pa.table(columns, metadata=marks | metadata), path)


def with_species(name, rows):
    return [row | {"species": "dog"} for row in rows]


DAMAGES = {
    "truncated": (lambda path: path.write_bytes(path.read_bytes()[:100]), "store_damaged"),
    "missing": (Path.unlink, "store_damaged"),
    "one bit": (flip_a_bit, "store_damaged"),
    "misplaced": (lambda path: shutil.copy(next(path.parent.glob("photos-*")), path), "store_damaged"),
    "newer": (lambda path: rewrite(path, format="3"), "store_too_new"),
    "with an unknown column": (lambda path: rewrite(path, with_species), "store_too_new"),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_an_unreadable_file_is_named_and_fails_only_its_user(world, tmp_path, damage):
    spoil, reason = DAMAGES[damage]
    spoil(path := segments(tmp_path, "index")[0])

    failure = world.send(upload("c", "anna", 4)).failures[0]

    assert (failure.reason, failure.retryable) == (reason, True)
    assert str(path.relative_to(tmp_path)) in failure.message
    assert world.applier.apply("other", [upload("c", "anna", user_id="other")]).records


def test_inspect_finds_damage_that_no_event_has_met(world, tmp_path):
    flip_a_bit(segments(tmp_path, "cues")[0])
    assert health(world.store, user_key(USER))["health"] == "store_damaged"


def test_a_column_that_a_file_lacks_is_empty(world, tmp_path):
    def older(name, rows):
        return [{key: value for key, value in row.items() if key != "album_id"} for row in rows]

    for path in segments(tmp_path, "photos"):
        rewrite(path, older)
    assert [each.album_id for each in world.state().uploads.values()] == [None, None]


@pytest.mark.parametrize("spoilt", ["users/*/*", "segments/*/index-*"])
def test_erasure_works_on_a_damaged_store(world, tmp_path, spoilt):
    max(tmp_path.glob(spoilt)).write_bytes(b"anna, in a file that is no commit")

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
    (damaged := commits(tmp_path)[-1].with_stem("000000000004")).write_bytes(b"")
    world.restart()

    assert world.send(erasure).failures[0].reason == "store_damaged"
    assert damaged.exists() and len(commits(tmp_path)) == 2


def test_a_newer_store_is_refused_by_name(tmp_path):
    (tmp_path / "store.json").write_text('{"format": 3}')
    with pytest.raises(SetupError, match=r"store\.json has format 3"):
        Store(str(tmp_path)).config()


@pytest.mark.parametrize("in_segments", [False, True])
def test_a_retraining_rewrites_no_cues(tmp_path, monkeypatch, in_segments):
    monkeypatch.setattr("personrec.library.predicting.SETTLED_AT_ONCE", 0)
    if in_segments:
        cut_small(monkeypatch)
    world = World(tmp_path)
    world.send(upload("a", "anna", 1), upload("b", "anna", 2), tag("a", "Anna", 3))
    before = set(tmp_path.rglob("*.parquet"))
    world.settle()
    new = set(tmp_path.rglob("*.parquet")) - before
    assert new and not {"cues"} & {name for path in new for name in pq.read_schema(path).names}
    assert world.state().detections.with_cues("b").instances.cues["face"].any()


def records_of(world):
    return {each.photo_id: each.model_dump(mode="json") for each in world.writer.query(USER, Library.records)}


def opened(fixture, folder):
    shutil.copytree(fixture / "store", folder, dirs_exist_ok=True)
    return World(folder), json.loads((fixture / "expected.json").read_text())


@pytest.mark.parametrize("in_segments", [False, True])
def test_a_user_of_format_1_is_read_as_it_lies_and_migrated_whole_by_a_change(
    tmp_path, monkeypatch, in_segments
):
    if in_segments:
        cut_small(monkeypatch)
    world, expected = opened(FORMAT_1, tmp_path)
    files, counts = everything_in(tmp_path), expected["rows"]

    for is_migrated in (False, True):
        state = world.state()
        assert records_of(world) == expected["records"]
        tables = {
            "cues": state.detections,
            "staged": state.staged,
            "answers": state.predictions,
            "merges": state.people,
        }
        assert {name: len(tables.get(name, state.tables.get(name))) for name in counts} == counts
        assert state.detections.with_cues("a").instances.cues["face"][0].tolist() == expected["a_face"]
        assert [world.store.log(user).owner() for user in (USER, "erased")] == [USER, None]
        assert (everything_in(tmp_path) != files) == is_migrated
        assert (world.store.config().format, world.store.config().consent) == (1 + is_migrated, "assumed")
        world.writer.change(USER, lambda _: None)
        world.restart()

    assert (world.state().revision, len(commits(tmp_path))) == (7, 2)
    assert 5 in {entry.revision for entry in all_entries(world.store)} and not list(tmp_path.glob("owed/*"))


@pytest.mark.parametrize("fixture", [FORMAT_1, FORMAT_2], ids=["1", "2"])
def test_a_released_store_takes_new_events(tmp_path, fixture):
    world, expected = opened(fixture, tmp_path)
    assert records_of(world) == expected["records"]

    restored = world.send(
        event("photo.restored", 99, photo_id="trashed"), upload("deleted", "anna", 1)
    ).records
    world.send(upload("awaited", "", 99))
    world.settle()

    assert min(each.revision for each in restored) > max(
        each["revision"] for each in expected["records"].values()
    )
    assert world.names()["trashed"] == "Cleo"
    assert "deleted" not in world.names()
    assert not world.applier.apply("erased", [upload("a", "anna", 1, user_id="erased")]).records


def test_a_store_of_format_2_opens_whole(tmp_path):
    world, expected = opened(FORMAT_2, tmp_path)
    state = world.state()
    assert {name: len(table.load()) for name, table in state.tables.items()} == expected["rows"]
    assert state.detections.with_cues("a").instances.cues["face"][0].tolist() == expected["a_face"]
    assert json.loads(json.dumps([asdict(fact) for fact in state.facts["a"]])) == expected["a_facts"]
    assert sorted(entry.revision for entry in all_entries(world.store)) == expected["outbox"]


def test_a_migration_survives_a_kill_at_any_step(monkeypatch):
    cut_small(monkeypatch)
    expected, root = json.loads((FORMAT_1 / "expected.json").read_text()), FORMAT_1 / "store"
    for steps in range(1000):
        blobs = MemoryBlobs()
        blobs.files = {
            str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()
        }
        migration = Process(partial(World(None, blobs=Stepped(blobs)).writer.change, USER, lambda _: None))
        migration.step(steps)
        was_done = migration.done
        migration.kill()

        world = World(None, blobs=blobs)
        assert records_of(world) == expected["records"]
        world.writer.change(USER, lambda _: None)
        assert 5 in {entry.revision for entry in all_entries(world.store)}
        world.send(event("user.erased", 999))
        world.settle()
        assert sum(user_key(USER) in path for path in blobs.files) == 1
        if was_done:
            break
    assert steps > 15
