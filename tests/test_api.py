import subprocess
import sys

import pytest

from personrec import InputError, Libraries, Models, SetupError, find_people
from personrec.contract.parsing import new_event
from personrec.store.store import Store, StoreConfig
from tests.library.world import all_entries, state_of

GRACE, PAIR = "known/Grace/portrait.jpg", "album/1-arriving.jpg"


@pytest.fixture
def models(face_models):
    return Models(face_models, "face")


@pytest.fixture
def library(tmp_path, sample, models):
    """Grace is tagged in `portrait`, and stands beside somebody else in `pair`."""
    library = Libraries(tmp_path, [sample], models).of("u1")
    library.tag("portrait", library.add("portrait", sample / GRACE).people[0].instance_id, "Grace")
    library.add("pair", sample / PAIR)
    library.settle()
    return library


def names(record):
    return sorted(person.person_id for person in record.people if person.person_id)


def holds(library, photo_id):
    """Whether the store's files have any row for the photo."""
    state = state_of(library.libraries.store, library.user_id)
    return any(photo_id in table for table in state.tables.values())


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("import personrec.vision.extractor", {"pydantic", "faiss", "obstore", "personrec.api"}),
        ("from personrec import Libraries", {"ray", "kafka", "torch"}),
    ],
)
def test_imports_stay_light(statement, unwanted):
    code = f"{statement}; import sys; print(*sys.modules)"
    assert not unwanted & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_people_are_found_in_a_file_or_its_bytes(sample, models):
    found = find_people(sample / PAIR, models)
    assert sorted(person.face_box[0] < 0.5 for person in found) == [False, True]
    assert find_people((sample / PAIR).read_bytes(), models) == found
    assert find_people(sample / "album/5-coffee.jpg", models) == []
    with pytest.raises(InputError):
        find_people(b"not a photo", models)


def test_a_tag_spreads_and_a_rejection_stops_it(library):
    [suggested] = [person for person in library.record("pair").people if person.person_id]
    assert (suggested.status, suggested.person_id) == ("suggested", "Grace")
    library.reject("pair", suggested.head_box, "Grace")
    assert names(library.record("pair")) == []


def test_any_event_applies_and_only_changed_records_return(library):
    library.say("person.merged", person_id="Grace", into="Hopper")
    assert [names(record) for record in library.records()] == [["Hopper"], ["Hopper"]]
    outcome = library.libraries.apply("u1", [new_event("photo.trashed", user_id="u1", photo_id="pair")])
    assert [(record.photo_id, record.deleted) for record in outcome.records] == [("pair", True)]
    assert library.record("pair") is None


def test_users_share_nothing(library, sample):
    other = library.libraries.of("u2")
    assert other.records() == []
    assert names(other.add("pair", sample / PAIR)) == []


def test_a_failed_event_raises_with_its_reason(library, tmp_path):
    with pytest.raises(InputError) as raised:
        library.add("elsewhere", tmp_path / "photo.jpg")
    assert raised.value.failure.reason == "outside_photo_root"


def test_leaving_the_block_purges_and_clears_the_outbox(library, tmp_path):
    with Libraries(tmp_path) as reopened:
        reopened.of("u1").delete("pair")
        assert reopened.store.outbox.of_user("u1", None)
    assert not holds(library, "pair") and holds(library, "portrait")
    assert not reopened.store.outbox.of_user("u1", None)


def test_erasure_purges_at_once_even_when_the_files_are_damaged(library, tmp_path):
    max(tmp_path.rglob("*.parquet")).write_bytes(b"damaged")
    Libraries(tmp_path).of("u1").erase()
    assert library.records() == [] and not holds(library, "portrait")
    assert len(list(tmp_path.rglob("*.parquet"))) == 1 and not all_entries(Store(str(tmp_path)))


def test_a_served_store_keeps_its_tombstones_for_the_service(library):
    store = library.libraries.store
    store.remember(store.existing_config().model_copy(update={"served": True}))
    library.erase()
    library.settle()
    assert library.records() == []
    assert holds(library, "pair") and store.outbox.of_user("u1", None)


def test_the_stores_consent_is_honoured(tmp_path, sample, models):
    Store(str(tmp_path)).remember(StoreConfig(consent="required"))
    library = Libraries(tmp_path, [sample], models).of("u1")
    with pytest.raises(InputError, match="consented"):
        library.add("portrait", sample / GRACE)
    library.say("user.opted_in")
    assert library.add("portrait", sample / GRACE).people


def test_the_stores_cues_are_honoured(library, tmp_path, sample, face_models):
    with pytest.raises(SetupError, match="'face'"):
        Libraries(tmp_path, [sample], Models(face_models, "all"))
    again = Libraries(tmp_path, [sample], Models(face_models)).of("u1")
    assert names(again.add("another", sample / "album/4-a-stranger.jpg")) == ["Grace"]


def test_missing_models_bind_the_store_to_nothing(tmp_path, sample):
    libraries = Libraries(tmp_path, [sample], Models(tmp_path / "nowhere"))
    with pytest.raises(SetupError, match="nowhere"):
        libraries.of("u1").add("portrait", sample / GRACE)
    assert libraries.store.existing_config().cues is None
