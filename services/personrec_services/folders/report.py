"""Who was found where, as lines of text."""

from collections import Counter

from personrec.contract.records import Person
from personrec.library.library import Library
from personrec_services.folders.changes import EXAMPLE


def printable(text: str) -> str:
    """File and person names must not drive the terminal."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def report(library: Library) -> list[str]:
    records = library.photos()
    album = sorted(
        (r for r in records if not r.photo_id.startswith(EXAMPLE)), key=lambda record: record.photo_id
    )
    sizes = Counter(person.group_id for record in album for person in record.people if person.group_id)
    group_numbers = {group_id: number for number, (group_id, _) in enumerate(sizes.most_common(), start=1)}
    width = min(max((len(record.photo_id) for record in album), default=0), 40)
    lines = []
    for record in album:
        if failure := library.failure_of(record.photo_id):
            found = f"not read: {failure.message}"
        else:
            shown = sorted((p for p in record.people if p.status != "ignored"), key=lambda person: person.box)
            described = [text for person in shown if (text := _describe(person, group_numbers))]
            if others := len(shown) - len(described):
                described.append(f"{others} unknown")
            found = ", ".join(described) or "nobody"
        lines.append(f"{record.photo_id:<{width}}  {found}")
    named = Counter(
        name for record in album for name in {person.person_id for person in record.people} if name
    )
    totals = [f"{name} in {count}" for name, count in named.most_common()]
    if sizes:
        totals.append(f"{len(sizes)} recurring and unnamed")
    return [
        *map(printable, lines),
        "",
        printable(f"{len(album)} photo{'s' * (len(album) != 1)}: {', '.join(totals) or 'no names yet'}."),
    ]


def _describe(person: Person, group_numbers: dict[str, int]) -> str | None:
    if person.status == "tagged":
        return f"{person.person_id} (tagged)"
    if person.status == "suggested":
        percent = min(int((person.confidence or 0) * 100), 99)
        return f"{person.person_id} ({percent}%, by {' and '.join(person.evidence)})"
    return f"unnamed person {group_numbers[person.group_id]}" if person.group_id else None
