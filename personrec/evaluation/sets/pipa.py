"""PIPA's split files: `album photo x y w h identity subset [fold]`, with head boxes in pixels."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from personrec.errors import InputError, SetupError
from personrec.evaluation.labels import Label, photo_files
from personrec.evaluation.sets.labelled import LabelledSet
from personrec.evaluation.sets.tables import read_words
from personrec.photos.decode import decode

VALIDATION, TEST = 2, 3
_SIZING_SIDE_PX = 16


class Head(NamedTuple):
    album: int
    photo: int
    x: int
    y: int
    width: int
    height: int
    identity: int
    subset: int


Split = list[tuple[Head, int | None]]


def read_split(path: Path) -> Split:
    """Each head, with its fold if the file has that column."""
    split: Split = []
    for number, words in read_words(path):
        if not all(word.removeprefix("-").isdecimal() for word in words) or not (
            len(words) == 8 or words[8:] in (["0"], ["1"])
        ):
            raise SetupError(
                f"Line {number} of {path} is not 'album photo x y w h identity subset fold' "
                "in whole numbers, with a fold of 0 or 1; correct it."
            )
        split.append((Head(*map(int, words[:8])), int(words[8]) if words[8:] else None))
    return split


def read_pipa(paths: Sequence[Path], photos: Path) -> LabelledSet:
    """The last subset that the files hold. Where that is the test set, the validation set comes with it."""
    splits = [(path.stem.rpartition("_")[2], read_split(path)) for path in paths]
    subsets = {head.subset for _, split in splits for head, _ in split}
    files = {Path(file).stem: file for file in photo_files(photos)}
    both = {VALIDATION, TEST} <= subsets
    validation = _subset(splits, VALIDATION, photos, files, None) if both else None
    chosen = _subset(splits, max(subsets, default=TEST), photos, files, validation)
    if not chosen.labels:
        raise SetupError(
            f"None of the photos in {paths[0].name} is in {photos}; "
            "give --photos, a folder of files named ALBUM_PHOTO.jpg."
        )
    return chosen


def _subset(
    splits: Sequence[tuple[str, Split]],
    subset: int,
    photos: Path,
    files: Mapping[str, str],
    validation: LabelledSet | None,
) -> LabelledSet:
    @cache
    def size_of(file: str) -> tuple[int, int] | None:
        try:
            photo = decode((photos / file).read_bytes(), _SIZING_SIDE_PX)
        except InputError:
            return None
        return photo.width, photo.height

    heads = sorted({head for _, split in splits for head, _ in split if head.subset == subset})
    labels = {}
    for head in heads:
        file = files.get(f"{head.album}_{head.photo}") or files.get(str(head.photo))
        if file and (size := size_of(file)):
            corners = head.x, head.y, head.x + head.width, head.y + head.height
            x1, y1, x2, y2 = (
                min(max(edge / side, 0), 1) for edge, side in zip(corners, size * 2, strict=True)
            )
            if x1 < x2 and y1 < y2:
                labels[head] = Label(file, str(head.identity), (x1, y1, x2, y2), "head", "probe")
    folds = {
        name: given
        for name, split in splits
        if (given := {labels[head]: fold for head, fold in split if head in labels and fold is not None})
    }
    albums = {label.file: str(head.album) for head, label in labels.items()}
    lost = len(heads) - len(labels)
    notes = [f"{lost} of {len(heads)} heads were left out: their photo is missing, or they lie outside it."]
    usable = validation if validation and validation.labels else None
    return LabelledSet(
        photos, sorted(albums), list(labels.values()), albums, folds, usable, notes * bool(lost)
    )
