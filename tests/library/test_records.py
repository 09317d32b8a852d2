"""What a library hands to recognition and to its consumers, at the edges."""

import random
from datetime import datetime, timedelta, timezone

from personrec.contract.events import MAX_NAME_CHARS
from personrec.library.detections import Detections, Metadata
from personrec.library.records import people
from personrec.recognition.features import Feedback, LabelRow, PhotoFeatures
from personrec.recognition.predictions import Prediction
from personrec.vision.faces import MAX_PEOPLE
from tests.library.world import World, upload
from tests.recognition.album import Seen, instances_of


def test_a_full_photo_with_the_longest_names_fits_in_a_kafka_message():
    def name():
        return "".join(chr(random.randrange(0x20000, 0x2A000)) for _ in range(MAX_NAME_CHARS))

    ids = tuple(f"{row:024}" for row in range(MAX_PEOPLE))
    photo = PhotoFeatures(
        ids, instances_of([Seen("face")] * MAX_PEOPLE, "choir", ("face",)), (Feedback(),) * MAX_PEOPLE
    )
    found = [Prediction(name(), 0.8, alternatives=((name(), 0.05),) * 3, evidence="face") for _ in ids]
    shown = people(Detections(Metadata("", ids), photo.instances), LabelRow.of(photo), found)
    assert sum(len(each.model_dump_json().encode()) for each in shown) < 900_000


def test_a_capture_time_keeps_its_offset_or_its_lack_of_one(tmp_path):
    local, world = datetime.fromisoformat("2026-07-04T15:00"), World(tmp_path)
    world.send(
        upload("camera", "anna", taken_at=local),
        upload("phone", "ben", taken_at=local.replace(tzinfo=timezone(timedelta(hours=9)))),
    )
    world.send(upload("camera", "anna", album_id="party"))
    camera, phone = world.state().labels.load(["camera", "phone"]).values()
    assert (camera.utc_offset_s, phone.utc_offset_s) == (None, 9 * 3600)
    assert camera.taken_at_s == phone.taken_at_s + 9 * 3600
