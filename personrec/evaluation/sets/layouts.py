"""Telling which layout a path holds, and reading it."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from personrec.errors import SetupError
from personrec.evaluation.extracted import Extracted
from personrec.evaluation.labels import ROLES, Label, photo_files, read_labels
from personrec.evaluation.sets.labelled import LabelledSet
from personrec.evaluation.sets.pair_files import PairList, read_pairs
from personrec.evaluation.sets.pipa import read_pipa
from personrec.evaluation.sets.tables import read_words, same_spelling

_PAIR_FILES = ("pairs.txt", "pairsDevTest.txt", "pairs*.txt")
_PIPA_COLUMNS = 8


def open_pairs(path: Path, photos: Path | None) -> PairList | None:
    """None unless the path is a pair file, or a folder with one and no labels.csv."""
    if path.is_dir():
        listed = (found for pattern in _PAIR_FILES for found in sorted(path.glob(pattern)))
        first = None if (path / "labels.csv").exists() else next(listed, None)
        return read_pairs(first, photos or path) if first else None
    return None if _is_labels(path) or _is_pipa(path) else read_pairs(path, photos or path.parent)


def open_set(path: Path, photos: Path | None, extracted: Extracted) -> LabelledSet:
    if path.is_dir() and (path / "labels.csv").exists():
        path = path / "labels.csv"
    if not path.is_dir():
        root = photos or path.parent
        return read_pipa([path], root) if _is_pipa(path) else _from_csv(path, root)
    if splits := sorted(path.glob("split_*.txt")):
        return read_pipa(splits, photos or path)
    return _from_folders(path, extracted)


def _is_labels(path: Path) -> bool:
    headers = ({word.lower() for word in words} for _, words in read_words(path))
    return "label" in path.stem.lower() or any({"file", "person"} & each and "x1" in each for each in headers)


def _is_pipa(path: Path) -> bool:
    words = next((words for _, words in read_words(path)), [])
    return len(words) >= _PIPA_COLUMNS and all(word.removeprefix("-").isdecimal() for word in words)


def _from_csv(path: Path, root: Path) -> LabelledSet:
    labels, files = read_labels(path, root), photo_files(root)
    if missing := sorted({label.file for label in labels}.difference(files)):
        raise SetupError(
            f"{len(missing)} files in {path}, such as {missing[0]!r}, are not photos below {root}; "
            "correct them, or give --photos."
        )
    albums = _subfolders(files, depth=0) | {label.file: label.album for label in labels if label.album}
    return LabelledSet(root, files, labels, albums, notes=list(_doubts(labels)))


def _doubts(labels: list[Label]) -> Iterator[str]:
    """What is allowed, but more often a slip."""
    tagged, probes, strangers = ({each.person for each in labels if each.role == role} for role in ROLES)
    spellings = Counter(person.casefold() for person in tagged | probes | strangers)
    doubts = {
        "Names that differ only in case count as different people": {
            person for person in tagged | probes | strangers if spellings[person.casefold()] > 1
        },
        "Probes of people with no tag cannot be named": probes - tagged if tagged else set(),
        "Naming a stranger is wrong, even one who is tagged elsewhere": strangers & tagged,
    }
    return (f"{doubt}: {', '.join(sorted(people))}." for doubt, people in doubts.items() if people)


def _from_folders(folder: Path, extracted: Extracted) -> LabelledSet:
    files = [file for file in photo_files(folder) if "/" in file]
    if not files:
        raise SetupError(
            f"{folder} has no labels.csv, pair file or split files, and no folder of photos for each person."
        )
    readable, notes = extracted.glances(folder, files)
    labels = [
        Label(file, same_spelling(file.partition("/")[0]), head.xyxy, head.part, "probe")
        for file, head in extracted.main_heads(folder, list(readable)).items()
    ]
    return LabelledSet(folder, list(readable), labels, _subfolders(files, depth=1), notes=notes)


def _subfolders(files: list[str], depth: int) -> dict[str, str]:
    """An album is the folders between that depth and the file."""
    return {file: album for file in files if (album := "/".join(PurePosixPath(file).parts[depth:-1]))}
