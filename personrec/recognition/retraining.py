"""Refitting the classifier and settling all answers, as a pure function of a library's content."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple
from zlib import crc32

from threadpoolctl import ThreadpoolController

from personrec.models.calibration import Calibration
from personrec.recognition.answers import Answer, Feedback, Subject
from personrec.recognition.classifier import Classifier, fit_classifier
from personrec.recognition.gallery import Gallery, as_rows
from personrec.recognition.groups import settle_groups
from personrec.recognition.links import find_links
from personrec.recognition.naming import Namer
from personrec.recognition.sheet import NO_ANSWER, Sheet


@dataclass(frozen=True, slots=True)
class Snapshot:
    subjects: Mapping[str, Subject]
    cue_names: frozenset[str]
    calibration: Calibration
    threshold: float


class Basis(NamedTuple):
    """What a retraining knew of one photo."""

    feedback: dict[str, Feedback]
    checksum: int
    occasion: tuple[float | None, str | None]

    def shows_same(self, other: "Basis") -> bool:
        return (self.checksum, self.occasion) == (other.checksum, other.occasion)


@dataclass(frozen=True, slots=True)
class Retrained:
    classifier: Classifier
    answers: Mapping[str, Answer]
    """By instance id, without the empty ones and without group ids."""
    groups: list[list[str]]
    bases: Mapping[str, Basis]


def retrain(snapshot: Snapshot) -> Retrained:
    with one_thread():
        gallery = whole_gallery(snapshot.subjects, snapshot.cue_names, snapshot.calibration)
        classifier = fit_classifier(gallery)
        rows = gallery.untagged()
        links = find_links(gallery, as_rows(rows), snapshot.calibration)
        sheet = Sheet()
        namer = Namer(gallery, rows, links, sheet, classifier, snapshot.calibration, snapshot.threshold)
        answers = namer.answers()
    for instance_id, answer in answers.items():
        sheet[instance_id] = answer
    return Retrained(
        classifier,
        {instance_id: answer for instance_id, answer in answers.items() if answer != NO_ANSWER},
        settle_groups(gallery, sheet, links, snapshot.calibration.face),
        {photo_id: basis_of(gallery, photo_id) for photo_id in gallery.subjects},
    )


def whole_gallery(
    subjects: Mapping[str, Subject], cue_names: Collection[str], calibration: Calibration
) -> Gallery:
    """Rows are numbered by photo id, so that ties never break by order of arrival."""
    gallery = Gallery(cue_names, calibration, approximate=True)
    gallery.put({photo_id: subjects[photo_id] for photo_id in sorted(subjects)})
    return gallery


def basis_of(gallery: Gallery, photo_id: str) -> Basis:
    subject = gallery.subjects[photo_id]
    instances = subject.instances
    # New pixels or a new model change every dimension, so a few stand for all.
    samples = (vectors[:, :32].tobytes() for _, vectors in sorted(instances.cues.items()))
    return Basis(
        dict(zip(subject.instance_ids, subject.feedback, strict=True)),
        crc32(b"".join([instances.quality.tobytes(), *samples])),
        (gallery.time_zones.utc_s(subject), subject.album_id),
    )


def withdrawn(old: Feedback, new: Feedback | None) -> bool:
    """Whether something that was said no longer stands. `new` is None for an instance that is gone."""
    if new is None or new.ignored > old.ignored:
        new = Feedback()
    lost_tag = old.tag is not None and (old.tag != new.tag or new.aside > old.aside)
    return lost_tag or not old.rejected <= new.rejected or old.ignored > new.ignored


def one_thread() -> Any:
    """Sums come out the same on any machine's number of cores, and no thread pools fight."""
    return _thread_pools().limit(limits=1)


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()
