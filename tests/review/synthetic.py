"""A large library of made-up cues."""

import random

from personrec import Libraries
from personrec.contract.parsing import new_event
from personrec.library.extraction import Extraction
from personrec.models.bundle import Bundle
from personrec.store.store import Store
from personrec.users.applying import Applier
from personrec.users.writer import Writer
from tests.recognition.album import DAY_S, MINUTE_S, Seen, instances_of
from tests.review.site import USER

_OCCASION_PHOTOS = 25


def fill(store, folder, photos, people):
    """Two people in each photo, and one face in five hidden. Every other person is tagged once."""
    chance, extractions, tags = random.Random(0), {}, {}
    for number in range(photos):
        day = number // _OCCASION_PHOTOS
        pair = chance.sample(random.Random(day).sample(range(people), 4), 2)
        seen = [Seen(f"face {who}" if chance.random() > 0.2 else None, f"{who} on {day}") for who in pair]
        taken_at_s = day * DAY_S + number % _OCCASION_PHOTOS * MINUTE_S
        instances = instances_of(seen, str(number))
        extractions[f"p{number}"] = Extraction(instances, Bundle("all").cue_versions, 4000, 3000, taken_at_s)
        if seen[0].face and pair[0] % 2:
            tags[f"Person {pair[0]}"] = {"photo_id": f"p{number}", "box": instances.boxes("head")[0].tolist()}
    events = [
        new_event("photo.uploaded", user_id=USER, photo_id=key, uri=f"{folder}/{key}.jpg")
        for key in extractions
    ]
    events += [
        new_event("person.tagged", user_id=USER, person_id=name, part="head", **at)
        for name, at in tags.items()
    ]
    libraries = Libraries(store)
    Applier(Writer(Store(str(store))), lambda asked: [extractions[each.photo_id] for each in asked]).apply(
        USER, events
    )
    libraries.of(USER).settle()
