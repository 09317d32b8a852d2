"""A `labels.csv`: who is where in a folder of photos."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Literal, TypeVar

from personrec.errors import SetupError
from personrec.evaluation.sets.tables import read_table, same_spelling
from personrec.photos.formats import is_photo_name
from personrec.vision.instances import PARTS, Box, Part, UserBox

Role = Literal["tag", "probe", "stranger"]
ROLES: tuple[Role, ...] = ("tag", "probe", "stranger")
Choice = TypeVar("Choice", bound=str)

_EDGES = ("x1", "y1", "x2", "y2")
_MAX_OVERHANG = 0.5


@dataclass(frozen=True, slots=True)
class Label:
    """One sighting: the user says who a `tag` is, a `probe` should be named, a `stranger` should not."""

    file: str
    person: str
    xyxy: Box
    part: Part
    role: Role
    taken_at: datetime | None = None
    album: str | None = None

    @property
    def user_box(self) -> UserBox:
        return UserBox(self.xyxy, self.part)


def read_labels(path: Path, photos: Path | None = None) -> list[Label]:
    """From the file, or from the `labels.csv` in a folder. With no role in any row, all are probes."""
    path = path / "labels.csv" if path.is_dir() else path
    if not path.is_file():
        raise SetupError(f"There is no {path}: give a folder of labelled photos.")
    files = {same_spelling(file): file for file in photo_files(photos or path.parent)}
    rows = list(read_table(path, ("file", "person", *_EDGES, "part")))
    has_roles = any("role" in row for _, row in rows)
    labels: dict[tuple[str, Box], Label] = {}
    for where, row in rows:
        try:
            label = _parse(row, files, has_roles)
        except ValueError as error:
            raise SetupError(f"{where} {error}.") from None
        if labels.setdefault((label.file, label.xyxy), label) != label:
            raise SetupError(f"{where} says something else of a box that an earlier line has; remove one.")
    if not labels:
        raise SetupError(f"{path} has no rows below its header.")
    return list(labels.values())


def photo_files(folder: Path) -> list[str]:
    """All photos below a folder, since some have no label."""
    found = (path.relative_to(folder) for path in folder.rglob("*") if is_photo_name(path.name))
    return sorted(path.as_posix() for path in found if not any(part.startswith(".") for part in path.parts))


def capture_times(labels: list[Label]) -> dict[str, datetime]:
    return {label.file: label.taken_at for label in labels if label.taken_at}


def _parse(row: dict[str, str], files: dict[str, str], has_roles: bool) -> Label:
    if "file" not in row:
        raise ValueError("names no file; correct it")
    name = str(PurePosixPath(row["file"].replace("\\", "/")))
    file = files.get(same_spelling(name), name)
    person = same_spelling(row.get("person", ""))
    role = _one_of(row, "role", ROLES) if has_roles else "probe" if person else "stranger"
    if not person and role != "stranger":
        raise ValueError(f"is a {role} with no person; name them, or make them a stranger")
    taken_at = _time(row["taken_at"]) if "taken_at" in row else None
    return Label(file, person, _box(row), _one_of(row, "part", PARTS), role, taken_at, row.get("album"))


def _one_of(row: dict[str, str], column: str, choices: tuple[Choice, ...]) -> Choice:
    for choice in choices:
        if row.get(column, "").lower() == choice:
            return choice
    raise ValueError(f"has the {column} {row.get(column, '')!r}; write one of {', '.join(choices)}")


def _box(row: dict[str, str]) -> Box:
    cells = [row.get(edge, "") for edge in _EDGES]
    try:
        edges = [float(cell.replace(",", ".").rstrip("%")) / (100 if "%" in cell else 1) for cell in cells]
    except ValueError:
        edges = [0] * 4
    x1, y1, x2, y2 = (min(max(edge, 0.0), 1.0) for edge in edges)
    if not (all(-_MAX_OVERHANG <= edge <= 1 + _MAX_OVERHANG for edge in edges) and x1 < x2 and y1 < y2):
        raise ValueError(f"has the box {cells}; write fractions of the photo, with x1 < x2 and y1 < y2")
    return x1, y1, x2, y2


def _time(cell: str) -> datetime:
    """Only with the year first: 01/02/2024 is two dates."""
    try:
        iso = re.sub(r"^(\d{4})[:/.](\d\d)[:/.](\d\d)", r"\1-\2-\3", cell).removesuffix(" UTC")
        time = datetime.fromisoformat(iso)
    except ValueError:
        raise ValueError(f"has the taken_at {cell!r}; write it as 2024-07-31T15:00:00") from None
    return time.replace(tzinfo=time.tzinfo or UTC)
