"""Applies the events that are appended to a file through the Python API, beside the service.

python -m tests.services.second_writer STORE PHOTO_ROOT MODELS FILE
"""

import sys
import time
from pathlib import Path

from personrec import Libraries, Models
from personrec.contract.parsing import parse_event


def applied(file):
    """How many lines are done. It starts there again after a kill."""
    done = file.with_suffix(".done")
    return done.stat().st_size if done.exists() else 0


def main(store, photo_root, models, file):
    libraries, file = Libraries(store, [photo_root], Models(models)), Path(file)
    while True:
        for line in file.read_bytes().split(b"\n")[applied(file) : -1]:
            event = parse_event(line)
            assert not libraries.apply(event.data.user_id, [event]).failures
            if event.type == "photo.deleted":
                libraries.settle(event.data.user_id)
            with file.with_suffix(".done").open("ab") as done:
                done.write(b".")
        time.sleep(0.05)


if __name__ == "__main__":
    main(*sys.argv[1:])
