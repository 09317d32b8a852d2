"""What a change to one user's library costs when it is not in memory, on made-up cues.

    python -m benchmarks.library [--photos 2000 20000] [--s3]

Each change runs in a new process, after the same change to a small user has loaded the code. "service" is a
shard's processor with a sink that builds the records and drops them. `--s3` starts the tests' S3 server.
"""

import argparse
import os
import random
import re
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from multiprocessing import get_context
from pathlib import Path

from personrec.api import Libraries
from personrec.contract.parsing import new_event
from personrec.contract.records import Position
from personrec.library.library import Library
from personrec.store.outbox import Outbox
from personrec.store.store import Store, StoreConfig
from personrec.users import jobs
from personrec.users.applying import Applier
from personrec.users.writer import Writer
from personrec_services.metrics import ShardMetrics
from personrec_services.replay.stream import FileSink
from personrec_services.shard.backlog import Backlog, Batch
from personrec_services.shard.messages import Message
from personrec_services.shard.processor import RunMode, UserProcessor
from tests.library import synthetic
from tests.servers import s3_server

USER, SMALL = "large", "small"
SMALL_PHOTOS = 30


class Api:
    def __init__(self, location):
        self._libraries = Libraries(location)
        self._libraries._read = synthetic.read
        self.store = self._libraries.store

    def apply(self, user_id, event):
        assert not self._libraries.apply(user_id, [event]).failures

    def settle(self, user_id):
        self._libraries.of(user_id).settle()


class Service:
    def __init__(self, location):
        self.store, mode = Store(location), RunMode(True, True, synthetic.VERSIONS)
        applier = Applier(Writer(self.store), synthetic.read)
        self._processor = UserProcessor(applier, mode, jobs.retrain, ShardMetrics())

    def apply(self, user_id, event):
        """An upload is settled too, if the service would do that."""
        batch = Batch(user_id, 0, [Message(Position(origin="", offset=time.time_ns()), event)])
        if self._processor.process(batch, FileSink()) and event.type == "photo.uploaded":
            self.settle(user_id)

    def settle(self, user_id):
        assert self._processor.settle(user_id, FileSink(), Backlog())


def upload(interface, user_id, number):
    interface.apply(user_id, synthetic.upload(user_id, number))


def tag_until_settled(interface, user_id, number):
    interface.apply(user_id, synthetic.tag(user_id, number, 0))
    interface.settle(user_id)


def deletion_until_purged(interface, user_id, number):
    """The purge comes first in a settling, so the clock stops where the retraining would begin."""
    interface.apply(user_id, new_event("photo.deleted", user_id=user_id, photo_id=synthetic.photo_id(number)))
    wanted, Library.wants_retrain = Library.wants_retrain, lambda *_, **__: False
    interface.settle(user_id)
    Library.wants_retrain = wanted


def full_settle(interface, user_id, _, links=True):
    def unsettle(library):
        library.state.user = replace(library.state.user, unsettled_feedback=1)
        for table in () if links else library.state.links:
            table.clear()

    Writer(interface.store).change(user_id, unsettle)
    interface.settle(user_id)


def settle_without_links(interface, user_id, number):
    full_settle(interface, user_id, number, links=False)


def measure(interface_type, location, change, number, small_number):
    interface = interface_type(location)
    change(interface, SMALL, small_number)
    synthetic.who_is_in(number)
    counted = interface.store.blobs = synthetic.Counted(interface.store.blobs)
    interface.store.outbox = Outbox(counted)
    before_kb, wall_s, cpu_s = _peak_kb(), time.perf_counter(), time.process_time()
    change(interface, USER, number)
    spent = time.process_time() - cpu_s, time.perf_counter() - wall_s
    return *spent, (_peak_kb() - before_kb) / 1000, len(counted.calls), sum(counted.written.values()) / 1e6


def _peak_kb():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def run(location, photos, rounds):
    store, chance = Store(location), random.Random(0)
    store.check()
    store.remember(StoreConfig())
    # The last occasion is half over, so that an upload has one.
    ends = {USER: count(photos + synthetic.PHOTOS_PER_OCCASION // 2), SMALL: count(SMALL_PHOTOS)}
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as processes:
        for user_id, end in ends.items():
            processes.submit(fill, location, user_id, next(end)).result()
        stored_mb = sum(each.size_bytes for each in store.log(USER).files()) / 1e6
        print(f"\n{photos} photos, {stored_mb:.0f} MB\n")
        print(
            "| change | through | s of CPU | s in all | MB of memory | requests | written |\n"
            + "| --- " * 7
            + "|"
        )
        for change in (upload, tag_until_settled, full_settle, settle_without_links, deletion_until_purged):
            for interface in (Service, Api)[
                : 1 if "settle_" in change.__name__ or change is full_settle else 2
            ]:
                numbers = (
                    map(next, ends.values())
                    if change is upload
                    else (chance.randrange(photos), chance.randrange(SMALL_PHOTOS))
                    for _ in range(1 if change is settle_without_links else rounds)
                )
                runs = [
                    processes.submit(measure, interface, location, change, *each).result() for each in numbers
                ]
                cpu_s, wall_s, memory_mb, requests, written_mb = map(
                    statistics.median, zip(*runs, strict=True)
                )
                print(
                    f"| {change.__name__.replace('_', ' ')} | {interface.__name__.lower()} "
                    f"| {cpu_s:.2f} | {wall_s:.2f} "
                    f"| {memory_mb:.0f} | {requests:.0f} | {written_mb / stored_mb:.1%} |",
                    flush=True,
                )


def fill(location, user_id, photos):
    synthetic.fill(Applier(Writer(Store(location)), synthetic.read), user_id, photos, batch=5_000)
    Api(location).settle(user_id)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--photos", type=int, nargs="+", default=[2_000, 20_000])
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of so many")
    parser.add_argument("--s3", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        root = scratch = stack.enter_context(tempfile.TemporaryDirectory())
        if options.s3:
            server = stack.enter_context(s3_server(Path(scratch)))
            os.environ.update(server.env)
            root = f"s3://{server.bucket}"
        for photos in options.photos:
            run(f"{root}/{photos}", photos, options.rounds)


if __name__ == "__main__":
    main()
