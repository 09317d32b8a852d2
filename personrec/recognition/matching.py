"""The same people in two versions of one photo."""

import numpy as np

from personrec.arrays import unit
from personrec.recognition.pairs import OTHER_FACE
from personrec.recognition.trust import face_trust
from personrec.vision.instances import Instances

SAME_FACE = 0.6
SAME_APPEARANCE = 0.65
MARGIN = 0.1


def match_versions(old: Instances, new: Instances) -> list[tuple[int, int]]:
    """Pairs of an old and a new row that are surely one person, judged by appearance and never by place."""
    if not len(old) or not len(new):
        return []
    similarity = {
        name: unit(old.cues[name]) @ unit(new.cues[name]).T
        for name in ("face", "head", "upper", "body")
        if name in old.cues and name in new.cues and old.cues[name].shape[1] == new.cues[name].shape[1]
    }
    face = similarity.pop("face", None)
    lead = np.full((len(old), len(new)), -1.0)
    if similarity:
        lead = np.mean(list(similarity.values()), axis=0) - SAME_APPEARANCE
    if face is not None:
        clear = np.outer(face_trust(old.quality), face_trust(new.quality)) > 0
        lead = np.where(clear, np.where(face < OTHER_FACE, -1, np.maximum(lead, face - SAME_FACE)), lead)
    pairs = []
    for row, column in enumerate(lead.argmax(axis=1).tolist()):
        rivals = np.concatenate([np.delete(lead[row], column), np.delete(lead[:, column], row)])
        if lead[row, column] > max(0, rivals.max(initial=-1) + MARGIN):
            pairs.append((row, column))
    return pairs
