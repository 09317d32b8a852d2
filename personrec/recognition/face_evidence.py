"""What speaks for and against a name that a face proposes.

One likeness says little where relatives or children look alike. So a face is also judged together with
those nearest to it, and against how near the library's other people come.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from personrec.arrays import Floats, Mask, Rows, unit
from personrec.models.calibration import Features
from personrec.recognition.classifier import fit_classifier
from personrec.recognition.copies import COPIED_FACE, are_collages
from personrec.recognition.gallery import Gallery
from personrec.recognition.keyed import Aligned, best, dots, greatest, matches, means, pair_key, ranked, sums
from personrec.recognition.links import Linker
from personrec.recognition.occasions import taken_in_turn
from personrec.recognition.pairs import conditions, face_doubt, other_face
from personrec.recognition.proposals import Proposals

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


@dataclass(frozen=True, eq=False)
class Neighbourhoods(Aligned):
    mean: Floats
    """Of each face and the untagged ones that are probably the same person's."""
    size: Floats
    crowding: Floats
    """How much nearer than usual the nearest other people come."""


def neighbourhoods(linker: Linker, rows: Rows) -> Neighbourhoods:
    gallery, (near, similarity) = linker.gallery, linker.faces.of(rows)
    cohort = (similarity < SAME_PERSON) & (near >= 0)
    cohort &= cohort.cumsum(axis=1, dtype=np.int8) <= COHORT
    crowding = ((similarity - USUAL_CROWDING) * cohort).sum(axis=1).clip(min=-0.5) / COHORT

    # Copies and the photos of one occasion repeat a face's own accidents, and add nothing to it.
    own, others = gallery[rows[:, None]], gallery[near]
    fresh = (similarity < COPIED_FACE) & ~taken_in_turn(own["time_s"], others["time_s"])
    fresh &= (own["photo"] != others["photo"]) & (near >= 0)
    i, k = np.nonzero(fresh & (fresh.cumsum(axis=1, dtype=np.int8) <= MAX_NEIGHBOURS) & gallery.is_open[near])
    weights = expit((similarity[i, k] - USUAL_CROWDING - crowding[i] - NEIGHBOUR_LEAD) / NEIGHBOUR_SOFTNESS)
    size = 1 + np.bincount(i, weights, len(rows)).astype(np.float32)
    is_used = np.zeros(len(gallery), dtype=bool)
    is_used[near[i, k]] = True
    places, starts = (is_used.cumsum() - 1)[near[i, k]], i.searchsorted(np.arange(len(rows) + 1))
    shares = csr_array((weights, places, starts), (len(rows), is_used.sum()))
    total = gallery.faces(rows) + shares @ gallery.faces(np.flatnonzero(is_used))
    return Neighbourhoods(total / size[:, None], size, crowding)


def face_evidence(linker: Linker, proposals: Proposals) -> Features:
    """Each face is held against the person's tagged faces, or else against one that clothes have named."""
    gallery, labels = linker.gallery, proposals.labels
    tags, people = _tagged_faces(gallery, labels.person), len(gallery.people)
    by_tags = labels.by_face & np.isin(labels.person, gallery.tag[tags])
    # A set of exemplars is numbered as its person, or else after all people by its one row.
    sets, of_proposal = np.unique(np.where(by_tags, labels.person, people + labels.root), return_inverse=True)
    tags = tags[np.isin(gallery.tag[tags], sets)]
    exemplars = np.concatenate([tags, sets[sets >= people] - people])
    owner = sets.searchsorted(np.concatenate([gallery.tag[tags], sets[sets >= people]]))
    counts = np.bincount(owner)
    mean = sums(owner, gallery.faces(exemplars), len(sets), 1 / counts[owner])
    centre = unit(mean)
    direction = np.where(sets[:, None] < people, fit_classifier(gallery)[sets % people], centre)
    sampled = (np.arange(len(owner)) - owner.searchsorted(owner)) % -(-counts[owner] // MAX_EXEMPLARS) == 0
    samples, owner = exemplars[sampled], owner[sampled]

    searched = np.union1d(proposals.rows, samples)
    found, faces = neighbourhoods(linker, searched), gallery.faces(searched)
    own, theirs = searched.searchsorted(proposals.rows), found[searched.searchsorted(samples)]
    length = np.sqrt(np.vecdot(found.mean, found.mean))[own]
    likeness, pooled = (dots(each, own, centre, of_proposal) for each in (faces, found.mean))
    agreement = np.linalg.norm(mean, axis=1)[of_proposal]
    proposal, sample = matches(of_proposal, owner)
    first, second = gallery[proposals.rows[proposal]], gallery[samples[sample]]
    doubt = means(proposal, face_doubt(first, second), len(own))
    their_trust = greatest(owner, gallery.face_trust[samples], len(sets), 0)[of_proposal]
    return {
        "likeness": likeness,
        "classifier": dots(found.mean, own, direction, of_proposal) / length,
        "average": pooled * agreement,
        "surrounded": dots(faces, own, unit(sums(owner, theirs.mean, len(sets))), of_proposal),
        "own_cluster": np.log(found.size[own]) * pooled / length,
        "tag_agreement": agreement,
        "crowding": found.crowding[own] + means(owner, theirs.crowding, len(sets))[of_proposal],
        "doubt": doubt,
        "doubted_likeness": doubt * likeness,
        "trust": np.minimum(gallery.face_trust[proposals.rows], their_trust),
        **{name: means(proposal, value, len(own)) for name, value in conditions(first, second).items()},
    }


def nearer_to_others(gallery: Gallery, rows: Rows, person: Rows) -> Floats:
    """By how much each face is nearer than the person's tags to a face that is known not to be theirs."""
    tags, faces = _tagged_faces(gallery, person), gallery.faces(rows)
    faceless = ~np.isin(person, gallery.tag[tags])
    mean = _mean_faces(
        gallery, np.append(tags, rows[faceless]), np.append(gallery.tag[tags], person[faceless])
    )
    likeness = dots(faces, np.arange(len(rows)), mean, person)
    alike = likeness > SAME_PERSON
    rejected = pair_key(gallery.rejections & 0xFFFFFFFF, gallery.rejections >> 32)
    beside = _beside(gallery, person, rows[alike], person[alike], likeness[alike], mean)
    pairs = np.union1d(beside, rejected[gallery.face_trust[gallery.rejections >> 32] > 0])
    whose, negatives = pairs >> 32, pairs & 0xFFFFFFFF
    vectors, order = gallery.faces(negatives), np.argsort(person, kind="stable")
    people = np.intersect1d(person, whose)
    bounds = (
        each.searchsorted(people, side).tolist()
        for each in (person[order], whose)
        for side in ("left", "right")
    )
    nearest = np.full(len(rows), -1, dtype=np.float32)
    for start, stop, first, last in zip(*bounds, strict=True):
        own = order[start:stop]
        # Within one photo, the assignment decides.
        apart = gallery.photo[rows[own], None] != gallery.photo[negatives[first:last]]
        nearest[own] = (faces[own] @ vectors[first:last].T).max(axis=1, where=apart, initial=-1)
    leads: Floats = (nearest - likeness).clip(min=0)
    return leads


def _beside(gallery: Gallery, people: Rows, rows: Rows, person: Rows, likeness: Floats, mean: Floats) -> Rows:
    """Pairs of a person and an untagged face that shares a photo with their tag or their best match there."""
    tags = np.flatnonzero(np.isin(gallery.tag, people))
    rows, person = np.append(tags, rows), np.append(gallery.tag[tags], person)
    anchors = best(pair_key(person, gallery.photo[rows]), np.append(np.full(len(tags), np.inf), likeness))
    anchors = anchors[~are_collages(gallery, gallery.photo[rows[anchors]])]
    anchor, mates = gallery.rows_of(gallery.photo[rows[anchors]])
    usable = (mates != rows[anchors][anchor]) & gallery.is_open[mates] & (gallery.face_trust[mates] > 0)
    person, mates = person[anchors][anchor][usable], mates[usable]
    order, rank = ranked(person, dots(gallery.faces(mates), np.arange(len(mates)), mean, person))
    return pair_key(person, mates)[order[rank < MAX_BESIDE]]


def contradictions(gallery: Gallery, rows: Rows, person: Rows) -> Mask:
    """Where a row's clear face is surely not that of the person's tags."""
    tags, count = _tagged_faces(gallery, person), len(gallery.people)
    trust, yaw, owner = gallery.face_trust, gallery.face_yaw, gallery.tag[tags]
    similarity = dots(gallery.faces(rows), np.arange(len(rows)), _mean_faces(gallery, tags, owner), person)
    lower_trust = np.minimum(trust[rows], greatest(owner, trust[tags], count, 0)[person])
    higher_yaw = np.maximum(yaw[rows], means(owner, yaw[tags], count)[person])
    contradicted: Mask = other_face(similarity, lower_trust, higher_yaw)
    return contradicted


def _mean_faces(gallery: Gallery, rows: Rows, person: Rows) -> Floats:
    return unit(sums(person, gallery.faces(rows), len(gallery.people), gallery.face_trust[rows]))


def _tagged_faces(gallery: Gallery, people: Rows) -> Rows:
    """The usable ones of these people, in order of person."""
    rows = np.flatnonzero(np.isin(gallery.tag, people) & (gallery.face_trust > 0))
    return rows[np.argsort(gallery.tag[rows], kind="stable")]
