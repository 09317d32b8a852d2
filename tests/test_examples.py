import json
import subprocess
import sys
from contextlib import closing

from kafka import KafkaProducer

from tests.conftest import CHECKOUT
from tests.services.harness import Service, Topics, event, flags, names_in

WITH_GRACE = ["1-arriving.jpg", "3-face-behind-a-balloon.jpg", "4-a-stranger.jpg"]


def run(example, *arguments, **options):
    command = [sys.executable, CHECKOUT / "examples" / example, *arguments, *flags(**options)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_the_library_example_finds_a_named_person(sample, face_models):
    example = sample / "known/Grace/portrait.jpg"
    lines = run("library.py", "Grace", example, sample / "album", models=face_models, cues="face")
    assert [line.partition(" (")[0] for line in lines] == [f"{name}: Grace" for name in WITH_GRACE]


def test_the_producer_and_consumer_talk_to_the_service(broker, sample, face_models, tmp_path):
    options = {"store": tmp_path / "store", "photo_root": sample, "cues": "face", "models": face_models}
    photos = [sample / "known/Grace/portrait.jpg", *(sample / "album" / name for name in WITH_GRACE[:2])]
    kept, deleted = (("u1", name) for name in WITH_GRACE[:2])
    with Topics(broker) as topics, Service(topics, tmp_path / "log", **options) as service:
        events, suggestions = topics.options["events_topic"], topics.options["suggestions_topic"]
        run("produce.py", "u1", *photos, name="Grace", brokers=broker.address, topic=events)
        service.eventually(
            lambda: all(names_in(topics.photos().get(key, {"people": []})) for key in (kept, deleted)), 600
        )
        topics.send(event("photo.deleted", "u1", photo_id=deleted[1]))
        service.eventually(lambda: topics.photos()[deleted] is None)

        # Neither an old record that comes again nor an aborted one may count.
        firsts = {tuple(json.loads(each.key)): each for each in reversed(topics.suggestions.all())}
        topics.producer.send(
            suggestions, firsts[deleted].value, firsts[deleted].key, firsts[deleted].headers
        ).get()
        with closing(KafkaProducer(bootstrap_servers=broker.address, transactional_id=suggestions)) as stale:
            stale.init_transactions()
            stale.begin_transaction()
            stale.send(suggestions, None, firsts[kept].key, [("revision", b"999")]).get()
            stale.abort_transaction()

    lines = run("consume.py", brokers=broker.address, topic=suggestions, idle_s=4)
    assert dict(line.split(": ") for line in lines) == {
        "u1 portrait.jpg": "Grace",
        f"u1 {kept[1]}": "Grace, unknown",
        f"u1 {deleted[1]}": "deleted",
    }
