"""A folder of photos with a `labels.csv`."""

import csv
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from personrec.errors import SetupError
from personrec.vision.instances import PARTS, Box, Hint, Part

Role = Literal["tag", "probe", "stranger"]
ROLES: tuple[Role, ...] = ("tag", "probe", "stranger")
PHOTO_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".webp", ".heic", ".heif", ".avif"})


@dataclass(frozen=True, slots=True)
class Label:
    """One sighting: the user says who a `tag` is, a `probe` should be named, a `stranger` should not."""

    file: str
    person: str
    xyxy: Box
    part: Part
    role: Role
    taken_at: datetime | None = None

    @property
    def hint(self) -> Hint:
        return Hint(self.xyxy, self.part)


def read_labels(folder: Path) -> list[Label]:
    path = folder / "labels.csv"
    if not path.is_file():
        raise SetupError(f"There is no {path}: give a folder of labelled photos.")
    with path.open(newline="", encoding="utf-8-sig") as file:
        labels = []
        for line, row in enumerate(csv.DictReader(file), start=2):
            try:
                labels.append(_parse(row))
            except (KeyError, TypeError, ValueError) as error:
                raise SetupError(
                    f"Line {line} of {path} is not file,person,x1,y1,x2,y2,part,role,taken_at "
                    f"with a part among {PARTS} and a role among {ROLES}: correct it."
                ) from error
    return labels


def photo_files(folder: Path) -> list[str]:
    """All photos of a set, since some have no label."""
    return sorted(path.name for path in folder.iterdir() if path.suffix.lower() in PHOTO_SUFFIXES)


def capture_times(labels: list[Label]) -> dict[str, datetime]:
    return {label.file: label.taken_at for label in labels if label.taken_at}


def _parse(row: dict[str, str]) -> Label:
    taken_at = datetime.fromisoformat(row["taken_at"]) if row.get("taken_at") else None
    return Label(
        row["file"],
        row["person"],
        (float(row["x1"]), float(row["y1"]), float(row["x2"]), float(row["y2"])),
        PARTS[PARTS.index(row["part"])],
        ROLES[ROLES.index(row["role"])],
        taken_at and taken_at.replace(tzinfo=taken_at.tzinfo or UTC),
    )
