"""One service with every cue, on a real broker, Ray and models."""

import json
import shutil
from pathlib import Path

import jsonschema
import pytest

from personrec.store.store import Store
from tests.library.world import state_of
from tests.services.harness import Service, Topics, event, names_in, personrec
from tests.store.searching import everything_in

SCHEMAS = Path(__file__).parents[2] / "schemas"
WHOLE = {"box": [0.05, 0.03, 0.95, 1], "part": "body"}
EILEEN, GRACE = "known/Eileen/portrait.jpg", "known/Grace/portrait.jpg"
BOTH, LAWN, HIDDEN = "album/1-arriving.jpg", "album/2-on-the-lawn.jpg", "album/3-face-behind-a-balloon.jpg"


@pytest.fixture(scope="module")
def topics(broker):
    with Topics(broker) as fresh:
        yield fresh


@pytest.fixture(scope="module")
def folder(tmp_path_factory, sample):
    folder = tmp_path_factory.mktemp("serve")
    shutil.copytree(sample, folder / "photos")
    (folder / "photos" / "notes.jpg").write_text("Not a photo.")
    return folder


@pytest.fixture(scope="module")
def service(topics, folder, face_models):
    options = {"store": folder / "store", "photo_root": folder / "photos", "models": face_models}
    with Service(topics, folder / "log", **options) as running:
        yield running.wait_until_ready()


def upload(user_id, uri, **data):
    return event("photo.uploaded", user_id, **{"photo_id": uri, "uri": uri, **data})


def tag(user_id, photo_id, person_id):
    return event("person.tagged", user_id, photo_id=photo_id, person_id=person_id, **WHOLE)


def await_names(service, topics, expected):
    def found():
        photos = topics.photos()
        return {key: photos.get(key) and names_in(photos[key]) for key in expected} == expected

    service.eventually(found)
    return topics.photos()


def check_schema(name, documents):
    assert documents
    for document in documents:
        jsonschema.validate(document, json.loads((SCHEMAS / f"{name}.json").read_text()))


def test_three_users_get_their_own_names_for_the_same_photos(service, topics):
    users = ("ann", "bob", "cat")
    topics.send(*(upload(user, uri) for uri in (EILEEN, GRACE, BOTH, HIDDEN) for user in users))
    await_names(service, topics, {(user, HIDDEN): [] for user in users})

    topics.send(tag("ann", EILEEN, "Eileen"), tag("ann", GRACE, "Grace"), tag("bob", GRACE, "Gran"))

    expected = {
        ("ann", BOTH): ["Eileen", "Grace"],
        ("ann", HIDDEN): ["Eileen", "Grace"],
        ("bob", BOTH): ["Gran"],
    }
    photos = await_names(service, topics, {**expected, ("cat", BOTH): []})
    ids = [person["instance_id"] for user in users for person in photos[user, BOTH]["people"]]
    assert len(set(ids)) == len(ids) == 6
    hidden = next(person for person in photos["ann", HIDDEN]["people"] if person["person_id"] == "Eileen")
    assert "face" not in hidden["evidence"]
    check_schema("photo-people", [json.loads(each.value) for each in topics.suggestions.all() if each.value])


def test_each_bad_input_is_one_dead_letter_and_the_stream_goes_on(service, topics):
    before = len(topics.dead_letters.all())
    signed = "https://elsewhere.example/p.jpg?X-Amz-Signature=hunter2"
    topics.send(b'{"token": "hunter2", "uri": "' + signed.encode(), key=b"dan")
    topics.send(upload("dan", "gone.jpg"), upload("dan", "notes.jpg"), upload("dan", signed, photo_id="far"))
    topics.send(upload("dan", LAWN))

    photos = await_names(service, topics, {("dan", LAWN): []})
    service.eventually(topics.is_consumed)

    letters = topics.dead_letters.values()[before:]
    reasons = sorted(letter["reason"] for letter in letters)
    assert reasons == ["not_an_image", "not_json", "outside_photo_root", "photo_missing"]
    assert photos["dan", "gone.jpg"]["failure"] == "photo_missing"
    assert len(photos["dan", LAWN]["people"]) == 1
    assert "hunter2" not in json.dumps(letters) + service.log.read_text()
    check_schema("dead-letter", letters)


def test_a_binary_mode_event_is_understood_and_a_deletion_is_a_tombstone(service, topics, folder):
    headers = [(f"ce_{name}", value.encode()) for name, value in upload("", "").items() if name != "data"]
    data = json.dumps({"user_id": 42, "photo_id": "photo-to-forget", "uri": LAWN}).encode()
    topics.send(data, key=b"42", headers=headers)
    revision = await_names(service, topics, {("42", "photo-to-forget"): []})["42", "photo-to-forget"][
        "revision"
    ]
    assert b"photo-to-forget" in everything_in(folder / "store")

    topics.send(event("photo.deleted", 42, photo_id="photo-to-forget"))

    await_names(service, topics, {("42", "photo-to-forget"): None})
    tombstone = [each for each in topics.suggestions.all() if each.key == b'["42","photo-to-forget"]'][-1]
    assert int(dict(tombstone.headers)["revision"]) > revision
    service.eventually(lambda: b"photo-to-forget" not in everything_in(folder / "store"))


def test_after_the_receipt_nothing_is_left_and_a_replay_restores_nothing(
    service, topics, folder, face_models
):
    user = "user-to-erase"
    topics.send(upload(user, EILEEN, photo_id="secret-photo"), tag(user, "secret-photo", "Secret Name"))
    await_names(service, topics, {(user, "secret-photo"): ["Secret Name"]})
    store = Store(str(folder / "store"))
    vector = state_of(store, user).detections.with_cues("secret-photo").instances.cues["face"].tobytes()
    own_files = (
        folder
        / "store"
        / "users"
        / json.loads(personrec("inspect", user, store=store.location).stdout)["key"]
    )
    assert vector in everything_in(own_files)

    topics.send(request := event("user.erased", user))
    receipts = service.eventually(topics.receipts.values)

    def check_gone():
        assert vector not in everything_in(own_files)
        left = everything_in(folder / "store") + service.log.read_bytes()
        assert not [word for word in (b"user-to-erase", b"secret-photo", b"Secret Name") if word in left]
        assert topics.photos()[user, "secret-photo"] is None

    check_gone()
    assert receipts[0]["data"] == {"user_id": user, "request_id": request["id"], "photos_kept": 0}
    check_schema("receipt", receipts)
    offsets = topics.committed()
    options = {"store": store.location, "photo_root": folder / "photos", "brokers": topics.broker.address}
    done = personrec(
        "replay", f"kafka:{topics.options['events_topic']}", user=user, models=face_models, **options
    )
    assert "3 events, 0 photos extracted" in done.stdout
    assert "Dropped: 2 before_erasure." in done.stdout
    check_gone()
    assert [after >= before for before, after in zip(offsets, topics.committed(), strict=True)] == [
        True,
        True,
    ]


def test_metrics_and_probes_tell_what_happened(service, topics):
    topics.send(event("user.opted_out", "fay"), upload("fay", LAWN))
    service.eventually(
        lambda: service.metric('dropped_events_total{actor="shard-0",reason="no_consent"}') == 1
    )
    topics.send(upload("eve", EILEEN), tag("eve", EILEEN, "Eileen"), upload("eve", LAWN))
    person = await_names(service, topics, {("eve", LAWN): ["Eileen"]})["eve", LAWN]["people"][0]

    target = {"photo_id": LAWN, "instance_id": person["instance_id"], "person_id": "Eileen"}
    topics.send(event("suggestion.rejected", "eve", **target))

    await_names(service, topics, {("eve", LAWN): []})
    service.eventually(
        lambda: service.metric('suggestions_reviewed_total{actor="shard-0",outcome="rejected"}') == 1
    )
    service.eventually(lambda: service.metric("retrains_total") and not service.metric("lag_events"))
    assert service.metric("photos_total") >= 2
    assert service.metric("batch_photos_count") >= 1
    assert [service.get(path).status_code for path in ("/healthz", "/readyz", "/other")] == [200, 200, 404]
    assert all(json.loads(line)["level"] for line in service.log.read_text().splitlines())
