"""LFW's pair files: `name 1 2` for one person, `name 1 other 2` for two."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from personrec.errors import SetupError
from personrec.evaluation.labels import photo_files
from personrec.evaluation.sets.tables import read_words, same_spelling


class Pair(NamedTuple):
    first: str
    second: str
    """Paths below the root, each in its person's folder."""
    same: bool
    fold: int | None = None


@dataclass(frozen=True, slots=True)
class PairList:
    root: Path
    pairs: Sequence[Pair]
    notes: Sequence[str] = ()


def read_pairs(path: Path, photos: Path) -> PairList:
    """A first line such as `10 300` gives the folds, and the pairs of each kind in one."""
    files = {}
    for file in map(PurePosixPath, photo_files(photos)):
        if (number := file.stem.rpartition("_")[2]).isdecimal():
            files[same_spelling(file.parent.name), int(number)] = str(file)
    counts: list[int] = []
    pairs: list[Pair] = []
    for line, words in read_words(path):
        where = f"Line {line} of {path}"
        if not pairs and len(words) <= 2 and all(word.isdecimal() for word in words):
            counts = [int(word) for word in words]
        elif pairs or any(word.isdecimal() for word in words):  # Anything else is a title or a header.
            ends = _ends(words, where)
            if missing := [end for end in ends if end not in files]:
                name, number = missing[0][0], str(missing[0][1])
                raise SetupError(
                    f"{where} needs {photos / name / name}_{number:0>4}.jpg, which is missing; "
                    "correct the line, or give --photos."
                )
            pairs.append(Pair(files[ends[0]], files[ends[1]], ends[0][0] == ends[1][0]))
    if not pairs:
        raise SetupError(f"{path} lists no pairs.")
    folds, each = [1, *counts][-2:] if counts else (0, 0)
    if counts and len(pairs) != 2 * folds * each:
        note = f"{len(pairs)} pairs follow a line that announces {2 * folds * each}, so folds were dealt."
        return PairList(photos, pairs, [note])
    if folds > 1:
        pairs = [pair._replace(fold=place // (2 * each)) for place, pair in enumerate(pairs)]
    return PairList(photos, pairs)


def _ends(words: list[str], where: str) -> list[tuple[str, int]]:
    cells = [words[0], words[1], words[0], words[2]] if len(words) == 3 else words
    if len(cells) != 4 or not (cells[1].isdecimal() and cells[3].isdecimal()):
        raise SetupError(f"{where} is neither 'name 1 2' nor 'name 1 other 2'; correct it.")
    return [(same_spelling(cells[place]), int(cells[place + 1])) for place in (0, 2)]
