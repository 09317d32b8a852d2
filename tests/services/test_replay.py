import json
import shutil
import subprocess
import threading
from contextlib import ExitStack

import pyarrow.parquet as pq

from personrec.store.store import Store
from tests.library.world import state_of
from tests.services.harness import (
    COMMAND,
    event,
    eventually,
    flags,
    last_records,
    names_in,
    personrec,
    read_jsonl,
    write_jsonl,
)
from tests.services.storm import FACE_OF, PhotoServer, Storm


def test_a_killed_replay_goes_on_without_extracting_again_and_a_further_run_changes_nothing(
    tmp_path, face_models
):
    user, fetched, killed = "../ü/" + "x" * 3000, [], threading.Event()
    with PhotoServer() as photos:
        events = [
            event("photo.uploaded", user, photo_id=n, uri=f"{photos.url}/Grace/{n % 4}?{n}")
            for n in range(12)
        ]
        events.append(
            event("person.tagged", user, photo_id=0, person_id="=Grace()", box=FACE_OF["Grace"], part="face")
        )
        events.insert(0, event("person.tagged", user, photo_id=1, person_id="Early", instance_id="none"))
        source, store = write_jsonl(tmp_path / "events", events), Store(str(tmp_path / "store"))
        options = {
            "store": store.location,
            "out": tmp_path / "out",
            "photo_root": photos.url,
            "models": face_models,
        }
        assert "14 events of 1 users" in personrec("replay", source, dry_run=True, **options).stdout
        assert not (tmp_path / "store").exists()

        photos.on_request = lambda path: killed.wait(120) and None if path.endswith("?11") else None
        with subprocess.Popen([*COMMAND, "replay", source, *flags(cues="face", **options)]) as first:
            eventually(lambda: (tmp_path / "out").exists() and (tmp_path / "out").read_text())
            first.kill()
        done = set(state_of(store, user).detections)
        killed.set()
        photos.on_request = fetched.append
        personrec("replay", source, **options)
        files = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.*") if path.is_file()}
        output = (tmp_path / "out").read_text()
        resumed, fetched[:] = list(fetched), []
        third = personrec("replay", source, log_level="info", **options)

    assert 0 < len(done) < 12
    assert not done & {path.partition("?")[2] for path in resumed}
    assert [names_in(record) for record in last_records(tmp_path / "out").values()] == [["=Grace()"]] * 12
    assert not fetched
    assert "extractor" not in third.stderr
    assert (tmp_path / "out").read_text() == output
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.*") if path.is_file()} == files

    report = json.loads(personrec("inspect", user, store=store.location).stdout)
    assert (report["health"], report["photos"], report["people"]) == (
        "ok",
        12,
        {"=Grace()": {"tagged": 1, "suggested": 11}},
    )
    assert report["facts_on_unknown_instances"] == 1
    personrec("export", user, store=store.location, out=tmp_path / "export", with_cues=True)
    assert len(read_jsonl(tmp_path / "export" / "records.jsonl")) == 12
    assert pq.read_table(tmp_path / "export" / "facts.parquet")["person_id"].to_pylist() in (
        ["=Grace()", "Early"],
        ["Early", "=Grace()"],
    )
    assert len(pq.read_table(tmp_path / "export" / "instances.parquet")["face_cue"][0]) == 128
    assert "?" not in pq.read_table(tmp_path / "export" / "photos.parquet")["uri"][0].as_py()


def test_beside_the_service_on_s3_a_backfill_an_upgrade_and_an_emit_reach_the_topic(
    tmp_path, broker, s3, face_models, monkeypatch
):
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    with ExitStack() as stack:
        storm = Storm(stack, tmp_path, broker, face_models, store=f"s3://{s3.bucket}/beside")
        topics, options = storm.topics, {**storm.shared, "store": storm.store.location}

        def upload(photo_id, name="Grace"):
            return storm.event("photo.uploaded", "ann", photo_id=photo_id, uri=f"{storm.photos.url}/{name}/1")

        def names():
            return {key[1]: record and names_in(record) for key, record in topics.photos().items()}

        def about(event_type, photo_id, name="Grace"):
            return storm.event(
                event_type, "ann", photo_id=photo_id, person_id=name, box=FACE_OF[name], part="face"
            )

        deleted = upload("deleted")
        storm.send(deleted, upload("live"), about("person.tagged", "live"), upload("lost", "Eileen"))
        storm.send(
            about("person.tagged", "lost", "Eileen"), storm.event("photo.deleted", "ann", photo_id="deleted")
        )
        storm.wait_until_settled()
        history = [{**deleted, "id": "again", "time": "2020-01-01T00:00:00Z"}, upload("old"), upload("other")]
        personrec(
            "replay",
            write_jsonl(tmp_path / "history", [*history, about("suggestion.rejected", "other")]),
            **options,
        )
        expected = {"deleted": None, "live": ["Grace"], "lost": ["Eileen"], "old": ["Grace"], "other": []}
        storm.service.eventually(lambda: names() == expected)
        storm.wait_until_settled()
        ids = {
            key: [person["instance_id"] for person in r["people"]] for key, r in topics.photos().items() if r
        }

        def meanwhile(path):
            storm.photos.on_request = lambda path: 404 if "Eileen" in path else None
            storm.send(upload("meanwhile"))
            eventually(lambda: "meanwhile" in state_of(storm.store, "ann").detections)
            return storm.photos.on_request(path)

        storm.photos.on_request = meanwhile
        upgrade = personrec("replay", "store", **{**options, "cues": "all"})
        storm.wait_until_settled()

        assert "1 photo_missing" in upgrade.stdout
        assert names() == {**expected, "meanwhile": ["Grace"]}
        assert all(topics.photos()[key]["people"][0]["instance_id"] == ids[key][0] for key in ids)
        report = json.loads(personrec("inspect", "ann", store=storm.store.location).stdout)
        assert (len(report["cue_versions"]), report["photos_with_other_cues"], report["store"]["cues"]) == (
            6,
            1,
            "all",
        )

        before, state = len(topics.suggestions.all()), topics.photos()
        personrec("replay", "store", emit=True, out=tmp_path / "copy", **options)
        storm.wait_until_settled()
        assert len(topics.suggestions.all()) - before == len(last_records(tmp_path / "copy")) == 5
        assert {key: r and r["revision"] for key, r in topics.photos().items()} == {
            key: r and r["revision"] for key, r in state.items()
        }


def test_history_after_an_opt_in_and_then_an_upgrade_with_a_wrong_root(tmp_path, sample, face_models):
    """All under a TMPDIR as long as a Mac's. One user's only original is really gone."""
    photos = shutil.copytree(sample / "album", tmp_path / "photos")
    owners = {
        name: "bob" if "stranger" in name else "ann"
        for name in sorted(path.name for path in photos.iterdir())
    }
    rows = [{"user_id": user, "photo_id": name, "uri": name} for name, user in owners.items()]
    choices = [event("user.opted_out", "ann", time="2026-01-01T00:00:00Z")]
    choices.append(event("user.opted_in", "ann", time="2026-02-01T00:00:00Z"))
    (long := tmp_path / ("t" * 60)).mkdir()
    store = Store(str(tmp_path / "store"))
    options = {
        "store": store.location,
        "photo_root": photos,
        "models": face_models,
        "env": {"TMPDIR": str(long)},
    }
    manifest = write_jsonl(tmp_path / "manifest", [*choices, *rows])

    def cue_counts():
        return [len(state_of(store, user).user.cue_versions) for user in ("ann", "bob")]

    first = personrec("replay", manifest, cues="face", **options)
    assert "Made a new store" in first.stderr
    assert "Dropped: 4 before_erasure." in first.stdout and "--listed-at" in first.stdout
    assert (
        "4 photos extracted"
        in personrec("replay", manifest, user="ann", listed_at="2026-03-01", **options).stdout
    )

    wrong = personrec("replay", "store", cues="all", check=False, **{**options, "photo_root": long})
    assert (wrong.returncode, "5 photo_missing" in wrong.stderr) == (1, True)
    assert (store.config().cues, cue_counts()) == ("face", [1, 1])

    (photos / "4-a-stranger.jpg").unlink()
    assert "1 photo_missing" in personrec("replay", "store", cues="all", **options).stdout
    assert (store.config().cues, cue_counts()) == ("all", [6, 6])
