"""Name one person from an example, and find them in a folder of photos. Needs neither Kafka nor Ray."""

import argparse
import tempfile
from pathlib import Path

import personrec

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("name")
parser.add_argument("example", type=Path, help="a photo in which they are the largest person")
parser.add_argument("folder", type=Path, help="a folder of JPEG photos")
parser.add_argument("--models", help="a folder of weights, searched before the hub")
parser.add_argument("--cues", choices=["all", "face"], default="all")
arguments = parser.parse_args()
models = personrec.Models(arguments.models, arguments.cues)

found = personrec.find_people(arguments.example, models)
if not found:
    raise SystemExit(f"Nobody is in {arguments.example}.")

roots = [arguments.folder, arguments.example.parent]
with tempfile.TemporaryDirectory() as store, personrec.Libraries(store, roots, models) as libraries:
    library = libraries.of("me")
    library.add("example", arguments.example)
    library.tag("example", found[0].head_box, arguments.name)
    for path in sorted(arguments.folder.glob("*.jpg")):
        library.add(path.name, path)
    library.settle()

    for record in library.records():
        for person in record.people:
            if person.status == "suggested":
                print(f"{record.photo_id}: {person.person_id} ({person.confidence:.2f})")
