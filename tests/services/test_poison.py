from contextlib import suppress

import psutil

from tests.services.harness import event, last_records, personrec, read_jsonl, write_jsonl
from tests.services.storm import PhotoServer


def test_a_photo_that_kills_its_worker_is_set_aside_alone_and_a_dead_source_has_a_deadline(
    tmp_path, face_models
):
    def kill_the_reader(path):
        for process in psutil.Process().children(recursive=True) if path.endswith("?poison") else ():
            with suppress(psutil.Error):
                if process.cmdline()[0].startswith("ray::ExtractorActor"):
                    process.kill()
        return 503 if path.endswith("?down") else None

    with PhotoServer() as photos:
        photos.on_request = kill_the_reader
        names = ["one", "two", "poison", "three", "down"]
        events = [
            event("photo.uploaded", name, photo_id="p", uri=f"{photos.url}/Grace/0?{name}") for name in names
        ]
        files = {"out": tmp_path / "out", "dead_letters": tmp_path / "dead", "store": tmp_path / "store"}
        options = {
            "photo_root": f"{photos.url}/",
            "models": face_models,
            "cues": "face",
            "fetch_deadline_s": 2,
        }
        personrec("replay", write_jsonl(tmp_path / "events", events), **files, **options)

    records = {user: record for (user, _), record in last_records(files["out"]).items()}
    failures = {"poison": "worker_crash", "down": "source_unavailable"}
    assert {user: record["failure"] for user, record in records.items()} == dict.fromkeys(names) | failures
    assert all(records[user]["people"] for user in ("one", "two", "three"))
    assert sorted(letter["reason"] for letter in read_jsonl(files["dead_letters"])) == sorted(
        failures.values()
    )
