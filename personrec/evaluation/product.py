"""Labelled photos put through a library, as events, until it has settled."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from personrec.contract.parsing import new_event
from personrec.evaluation.figures import Names, Numbers
from personrec.evaluation.labels import Label
from personrec.evaluation.scoring import PersonRecord, Records
from personrec.evaluation.study import Study
from personrec.library.extraction import Extraction
from personrec.library.library import Library
from personrec.library.policy import Policy
from personrec.library.state import State
from personrec.models.tuning import Tuning
from personrec.vision.instances import Instances

_USER = "evaluation"


class Guesses(NamedTuple):
    """The likeliest name for each row, and how sure the method is. No guess is "" and minus infinity."""

    names: Names
    scores: Numbers


def settle(
    study: Study,
    photos: Mapping[str, Instances],
    tags: Iterable[Label],
    times_s: Mapping[str, float],
    tuning: Tuning | None,
    target_precision: float,
) -> Records:
    """`photos` have the tuning applied already."""
    tunings = {tuning.id: tuning} if tuning else {}
    library = Library(_USER, State(), Policy(target_precision=target_precision, tuning=tunings.__getitem__))
    for file in photos:
        taken_at = datetime.fromtimestamp(times_s[file], UTC) if file in times_s else None
        details: dict[str, Any] = {
            "uri": file,
            "taken_at": taken_at,
            "album_id": study.labelled.albums.get(file),
        }
        library.apply(new_event("photo.uploaded", user_id=_USER, photo_id=file, **details))
    for tag in tags:
        target: dict[str, Any] = {"photo_id": tag.file, "box": tag.xyxy, "part": tag.part}
        library.apply(new_event("person.tagged", user_id=_USER, person_id=tag.person, **target))
    versions = replace(study.extracted.bundle, tuning=tuning).cue_versions
    for request in library.plan_extractions():
        glance = study.glances[request.photo_id]
        library.accept(request, Extraction(photos[request.photo_id], versions, glance.width, glance.height))
    library.recognise()
    if library.wants_retrain(thorough=True):
        library.predictor.adopt(library.predictor.retrain())
    return {record.photo_id: [person.model_dump() for person in record.people] for record in library.photos()}


def guesses_of(people: Iterable[PersonRecord | None]) -> Guesses:
    """The suggestion, or else the first alternative."""
    best = [
        person and (person if person["person_id"] else next(iter(person["alternatives"]), None))
        for person in people
    ]
    return Guesses(
        np.array([each["person_id"] if each else "" for each in best], dtype=str),
        np.array([each["confidence"] if each else -np.inf for each in best]),
    )
