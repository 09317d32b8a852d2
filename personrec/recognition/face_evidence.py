"""What speaks for and against a name that a face proposes.

One likeness says little where relatives or children look alike. So a face is also judged together with
those nearest to it, and against how near the library's other people come.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.special import expit

from personrec.arrays import Floats, Mask, Rows, unit
from personrec.models.calibration import Features
from personrec.recognition.classifier import Classifier
from personrec.recognition.copies import COPIED_FACE, is_collage
from personrec.recognition.gallery import Gallery, as_rows
from personrec.recognition.links import FACE_BATCH
from personrec.recognition.occasions import taken_in_turn
from personrec.recognition.pairs import conditions, face_doubt, other_face
from personrec.recognition.proposals import Proposals

Key = TypeVar("Key")

SEARCHED = 32
MAX_NEIGHBOURS = 8
COHORT = 10
SAME_PERSON = 0.45
"""Faces less alike than this count as the library's other people."""
USUAL_CROWDING = 0.25
NEIGHBOUR_LEAD = 0.15
"""A neighbour counts half where it is this much nearer than other people come."""
NEIGHBOUR_SOFTNESS = 0.05
MAX_EXEMPLARS = 16
MAX_BESIDE = 128
"""Of the faces seen beside a person, only the most alike can be taken for them."""


class Neighbourhoods(NamedTuple):
    mean: Floats
    """Of each face and the untagged ones that are probably the same person's."""
    size: Floats
    crowding: Floats
    """How much nearer than usual the nearest other people come."""


def neighbourhoods(gallery: Gallery, rows: Rows) -> Neighbourhoods:
    parts = [
        _neighbourhoods(gallery, rows[start : start + FACE_BATCH])
        for start in range(0, len(rows), FACE_BATCH)
    ]
    return Neighbourhoods(*map(np.concatenate, zip(*parts, strict=True)))


def _neighbourhoods(gallery: Gallery, rows: Rows) -> Neighbourhoods:
    faces = gallery.faces[rows]
    near, _ = gallery.face_index.search(faces, SEARCHED)
    own, others, neighbours = gallery.columns[rows, None], gallery.columns[near], gallery.faces[near]
    similarity = np.where(near < 0, -1, np.einsum("id,ikd->ik", faces, neighbours))

    cohort = (similarity < SAME_PERSON) & (near >= 0)
    cohort &= cohort.cumsum(axis=1) <= COHORT
    crowding = ((similarity - USUAL_CROWDING) * cohort).sum(axis=1).clip(min=-0.5) / COHORT

    # Copies and the photos of one occasion repeat a face's own accidents, and add nothing to it.
    fresh = (similarity < COPIED_FACE) & ~taken_in_turn(own["time_s"], others["time_s"])
    fresh &= own["photo"] != others["photo"]
    fresh &= (fresh.cumsum(axis=1) <= MAX_NEIGHBOURS) & (others["tag"] == 0)
    lead = similarity - USUAL_CROWDING - crowding[:, None] - NEIGHBOUR_LEAD
    weights = expit(lead / NEIGHBOUR_SOFTNESS) * fresh
    size = 1 + weights.sum(axis=1)
    return Neighbourhoods(
        (faces + np.einsum("ik,ikd->id", weights, neighbours)) / size[:, None], size, crowding
    )


def face_evidence(gallery: Gallery, proposals: Proposals, classifier: Classifier) -> Features:
    """Each face is held against the person's tagged faces, or else against one that clothes have named."""
    tagged = {
        name: _usable(gallery, gallery.tags[name]) for name in {each.person_id for each in proposals.claims}
    }
    places = defaultdict(list)
    for number, claim in enumerate(proposals.claims):
        has_tags = claim.by_face and len(tagged[claim.person_id])
        places[claim.person_id, None if has_tags else claim.root].append(number)
    exemplars = {key: tagged[key[0]] if key[1] is None else as_rows([key[1]]) for key in places}
    samples = {key: rows[:: -(-len(rows) // MAX_EXEMPLARS)] for key, rows in exemplars.items()}
    searched = np.unique(np.concatenate([proposals.rows, *samples.values()]))
    found = neighbourhoods(gallery, searched)

    features: dict[str, Floats] = defaultdict(lambda: np.zeros(len(proposals.rows), dtype=np.float32))
    for (person_id, root), numbers in places.items():
        rows, sample, faces = (
            proposals.rows[numbers],
            samples[person_id, root],
            gallery.faces[exemplars[person_id, root]],
        )
        own, theirs = (
            Neighbourhoods(*(part[searched.searchsorted(each)] for part in found)) for each in (rows, sample)
        )
        mean = faces.mean(axis=0)
        # Until the next fit, the mean stands in for the classifier: it is what ridge regression tends to.
        direction = classifier[person_id] if root is None and person_id in classifier else unit(mean[None])[0]
        probes, pooled = gallery.faces[rows], unit(own.mean)
        first, second = gallery.columns[rows, None], gallery.columns[sample]
        likeness = probes @ unit(mean[None])[0]
        doubt = face_doubt(first, second).mean(axis=1)
        values = {
            "likeness": likeness,
            "classifier": pooled @ direction,
            "average": own.mean @ mean,
            "surrounded": probes @ unit(theirs.mean.sum(axis=0, keepdims=True))[0],
            "own_cluster": np.log(own.size) * (pooled @ unit(mean[None])[0]),
            "tag_agreement": np.linalg.norm(mean),
            "crowding": own.crowding + theirs.crowding.mean(),
            "doubt": doubt,
            "doubted_likeness": doubt * likeness,
            "trust": np.minimum(first["face_trust"][:, 0], second["face_trust"].max()),
            **{name: value.mean(axis=1) for name, value in conditions(first, second).items()},
        }
        for name, value in values.items():
            features[name][numbers] = value
    return dict(features)


def nearer_to_others(gallery: Gallery, rows: Rows, names: Iterable[str]) -> Floats:
    """By how much each face is nearer than the person's tags to a face that is known not to be theirs."""
    leads = np.zeros(len(rows), dtype=np.float32)
    for person_id, numbers in _places(names).items():
        own, tags = rows[numbers], _usable(gallery, gallery.tags[person_id])
        mean = _mean_face(gallery, tags if len(tags) else own)
        likeness = gallery.faces[own] @ mean
        beside = _usable(gallery, _beside(gallery, person_id, own[likeness > SAME_PERSON], mean))
        beside = beside[np.argsort(-gallery.faces[beside] @ mean, kind="stable")[:MAX_BESIDE]]
        negatives = np.union1d(beside, _usable(gallery, gallery.rejections.get(person_id, ())))
        # Within one photo, the assignment decides.
        apart = gallery.columns["photo"][own, None] != gallery.columns["photo"][negatives]
        others = np.where(apart, gallery.faces[own] @ gallery.faces[negatives].T, -1)
        leads[numbers] = (others - likeness[:, None]).max(axis=1, initial=0)
    return leads


def _beside(gallery: Gallery, person_id: str, matches: Rows, mean: Floats) -> set[int]:
    """The untagged rows that share a photo with the person's tag, or with their best match there."""
    entries = gallery.entries
    best: dict[str, int] = {}
    for row in (*gallery.tags[person_id], *matches[np.argsort(-gallery.faces[matches] @ mean)].tolist()):
        best.setdefault(entries[row].photo_id, row)
    return {
        mate
        for photo_id, row in best.items()
        if not is_collage(gallery, gallery.rows_of[photo_id])
        for mate in gallery.rows_of[photo_id]
        if mate != row and entries[mate].feedback.tag is None
    }


def contradictions(gallery: Gallery, rows: Rows, names: Iterable[str]) -> Mask:
    """Where a row's clear face is surely not that of the person's tags."""
    trust, yaw = gallery.columns["face_trust"], gallery.columns["face_yaw"]
    contradicted = np.zeros(len(rows), dtype=bool)
    for person_id, numbers in _places(names).items():
        own, tags = rows[numbers], _usable(gallery, gallery.tags[person_id])
        if len(tags):
            similarity = gallery.faces[own] @ _mean_face(gallery, tags)
            lower_trust = np.minimum(trust[own], trust[tags].max())
            contradicted[numbers] = other_face(
                similarity, lower_trust, np.maximum(yaw[own], yaw[tags].mean())
            )
    return contradicted


def _places(keys: Iterable[Key]) -> dict[Key, list[int]]:
    places = defaultdict(list)
    for number, key in enumerate(keys):
        places[key].append(number)
    return places


def _mean_face(gallery: Gallery, rows: Rows) -> Floats:
    mean: Floats = unit(gallery.columns["face_trust"][None, rows] @ gallery.faces[rows])[0]
    return mean


def _usable(gallery: Gallery, rows: Collection[int]) -> Rows:
    ordered = as_rows(sorted(rows))
    return ordered[gallery.columns["face_trust"][ordered] > 0]
