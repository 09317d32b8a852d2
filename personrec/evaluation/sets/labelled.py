"""One user's photos with what is true of them, whichever layout they were read from."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from personrec.evaluation.labels import Label, Role

TAGS_EACH = 2


@dataclass(frozen=True, slots=True)
class LabelledSet:
    root: Path
    files: Sequence[str]
    """Paths below the root, some perhaps without a label."""
    labels: Sequence[Label]
    albums: Mapping[str, str] = field(default_factory=dict)
    """By file."""
    splits: Mapping[str, Mapping[Label, int]] = field(default_factory=dict)
    """The folds that split files give, by the split's name."""
    validation: "LabelledSet | None" = None
    """Other people, on whom the paper's λ is searched."""
    notes: Sequence[str] = ()


def rows_by(keys: Iterable[str]) -> dict[str, list[int]]:
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    return dict(sorted(rows.items()))


def with_roles(labels: Sequence[Label]) -> list[Label]:
    """Every third recurring person, and anybody seen once, is a stranger. The rest get their first tags."""
    roles: dict[int, Role] = {}
    people = rows_by(label.person for label in labels)
    recurring = [rows for person, rows in people.items() if person and len(rows) > 1]
    for number, rows in enumerate(recurring):
        if number % 3 != 2:
            tags = sorted(rows, key=lambda row: labels[row].file)[: min(TAGS_EACH, len(rows) - 1)]
            roles |= {row: "tag" if row in tags else "probe" for row in rows}
    return [replace(label, role=roles.get(row, "stranger")) for row, label in enumerate(labels)]
