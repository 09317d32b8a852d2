"""Text tables, as editors and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from personrec.errors import SetupError

_SEPARATORS = ",;\t|"
_BLANKS = frozenset({"NA", "N/A", "#N/A", "NULL", "null", "NaN", "nan", "\\N"})


def read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise SetupError(f"{path} is not UTF-8 text; save it as UTF-8.")
    return text


def read_words(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The cells of each line of a file with no header, without blank lines and # comments."""
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        cells = re.split(f"[{_SEPARATORS}]", line) if set(line.strip()) & set(_SEPARATORS) else line.split()
        words = [word for cell in cells if (word := cell.strip().strip('"'))]
        if words and not words[0].startswith("#"):
            yield number, words


def read_table(path: Path, needed: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row below the header, by column name, with the words that say where it is."""
    text = read_text(path)
    rows, names = _below_header(text, needed, path)
    for line, cells in rows:
        where = f"Line {line} of {path}"
        if any(cells[len(names) :]):
            raise SetupError(
                f"{where} has more cells than the header; quote the cells that hold a separator."
            )
        if any(cells) and _names(cells) != names:
            yield where, {name: cell for name, cell in zip(names, cells, strict=False) if name and cell}


def same_spelling(name: str) -> str:
    """Accents may be composed or not, and spreadsheets slip in unbreakable spaces."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def _below_header(
    text: str, needed: Sequence[str], path: Path
) -> tuple[Iterator[tuple[int, list[str]]], list[str]]:
    lines = text.split("\n")
    for skipped, line in enumerate(lines):
        separator = max(_SEPARATORS, key=line.count)
        names = _names(line.split(separator))
        if set(needed) <= set(names):
            if twice := [name for name in names if name and names.count(name) > 1]:
                raise SetupError(f"{path} has the column {twice[0]} twice; remove one.")
            return _rows("\n".join(lines[skipped + 1 :]), separator, skipped + 1, path), names
    raise SetupError(f"{path} has no header with the columns {', '.join(needed)}; add one.")


def _rows(text: str, separator: str, skipped: int, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield (
                skipped + reader.line_num,
                ["" if cell.strip() in _BLANKS else cell.strip() for cell in cells],
            )
    except csv.Error as error:
        raise SetupError(f"Line {skipped + reader.line_num} of {path} is not CSV: {error}.") from None


def _names(cells: Sequence[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.strip().strip('"').strip().lower()) for cell in cells]
