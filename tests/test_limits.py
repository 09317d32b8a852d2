"""The limits on messages and on waiting feedback, each under a memory cap."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the memory cap.")

CAPPED = """
import collections, pathlib, resource, sys, psutil
from personrec_services.replay.files import read_file
from tests.library.world import World, tag
path = pathlib.Path(sys.argv[1])
world = World(path.with_name("store"))
world.send(tag("first", "Anna"))
cap = psutil.Process().memory_info().data + (128 << 20)
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
"""


def capped(code, path):
    done = subprocess.run([sys.executable, "-c", CAPPED + code, path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_line_of_half_a_gigabyte_is_refused_without_being_held(tmp_path):
    with (tmp_path / "events").open("wb") as file:
        file.truncate(512 << 20)
    code = "print(*(message.content.failure.reason for message in read_file(path)))"
    assert capped(code, tmp_path / "events") == ["message_too_large"]


def test_feedback_for_photos_that_never_come_stops_at_its_limit(tmp_path):
    code = """
turns = (world.send(*(tag(f"p{turn}-{n}", "Anna") for n in range(505))) for turn in range(20))
print(sum(len(outcome.failures) for outcome in turns), len(world.state().facts))
"""
    assert capped(code, tmp_path / "unused") == ["101", "10000"]
