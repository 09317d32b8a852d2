"""Libraries of strangers who share a demographic group or an age, made from FairFace's faces."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from sklearn.linear_model import Ridge

from personrec.arrays import unit
from personrec.evaluation.extracted import Extracted
from personrec.evaluation.labels import Label
from personrec.evaluation.sets.tables import read_table
from personrec.evaluation.trials import Trial
from personrec.vision.instances import Instances

TAGGED, STRANGERS = 40, 150
_GROWN_UP_YEARS = 20
_AGE_SHIFT_YEARS = 4
"""Youth falls with the logarithm of the age plus this."""


class Portrait(NamedTuple):
    file: str
    instances: Instances
    attributes: Mapping[str, str]


def read_portraits(folder: Path, extracted: Extracted) -> list[Portrait]:
    """Those of `attributes.csv` in which a face is found."""
    rows = [row for _, row in read_table(folder / "attributes.csv", ("file", "age", "group"))]
    found = extracted.people(folder, {row["file"]: () for row in rows})
    return [Portrait(row["file"], found[row["file"]], row) for row in rows if len(found[row["file"]])]


def split_by(portraits: Sequence[Portrait], attribute: str) -> dict[str, list[Portrait]]:
    values = sorted({each.attributes[attribute] for each in portraits})
    return {value: [each for each in portraits if each.attributes[attribute] == value] for value in values}


def strangers(portraits: Sequence[Portrait], random: Generator) -> Trial:
    """Some are tagged, and nobody is seen twice: so every name that is given is wrong."""
    drawn = [portraits[place] for place in random.permutation(len(portraits))[: TAGGED + STRANGERS]]
    tagged = len(drawn) * TAGGED // (TAGGED + STRANGERS)
    labels = [
        Label(each.file, each.file, (0, 0, 1, 1), "face", "tag" if place < tagged else "stranger")
        for place, each in enumerate(drawn)
    ]
    return Trial(labels, {each.file: each.instances for each in drawn}, {})


def fit_youth(portraits: Sequence[Portrait]) -> list[float]:
    """Ages are ranges such as 3-9, and count as their lower end."""
    years = np.array([int(re.findall(r"\d+", each.attributes["age"])[0]) for each in portraits])
    faces = unit(np.array([each.instances.cues["face"][0] for each in portraits]))
    ridge = Ridge().fit(faces, np.log((_GROWN_UP_YEARS + _AGE_SHIFT_YEARS) / (years + _AGE_SHIFT_YEARS)))
    return [round(value, 4) for value in (*ridge.coef_.tolist(), float(ridge.intercept_))]
