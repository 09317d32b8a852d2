"""The service's figures, through its commands, on a real broker.

    python -m benchmarks.service PHOTOS --models DIR [--cues face] MEASURE...

PHOTOS is a folder of JPEGs. It shares the tests' harness, so run it from the checkout.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import psutil
from platformdirs import user_cache_path

from benchmarks.library import fill
from personrec.contract.parsing import new_event
from personrec.models.bundle import Bundle
from personrec.store.store import Store, StoreConfig
from personrec.users import jobs
from personrec.users.writer import Writer
from personrec.vision.extractor import Extractor
from personrec_services.kafka.broker import Broker
from tests.library import synthetic
from tests.services.harness import COMMAND, Service, Topics, event, flags, write_jsonl

STUBBED = [sys.executable, "-m", "benchmarks.stubbed"]
CACHE = user_cache_path("personrec")


class Bench:
    def __init__(self, photos, models, cues, scratch, broker):
        self.files = sorted(photos.glob("*.jpg"))
        self.options = {"photo_root": photos, "models": models, "cues": cues}
        self.scratch, self.broker = scratch, broker

    def fresh(self):
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def uploads(self, count, users, prefix="p"):
        files = enumerate(islice(cycle(self.files), count))
        return [
            event("photo.uploaded", f"{prefix}{n % users}", photo_id=n, uri=file.name) for n, file in files
        ]

    @contextmanager
    def serving(self, partitions=2, folder=None, **options):
        folder = folder or self.fresh()
        with Topics(self.broker, partitions) as topics:
            # The harness hurries these two for the tests; here they are at their defaults.
            defaults = {"retrain_delay_s": None, "session_timeout_s": None, **self.options, **options}
            with Service(topics, folder / "log", store=folder / "store", **defaults) as service:
                service.wait_until_ready()
                seconds_until_answered(topics, self.uploads(4, 1, "warm"))
                yield topics, service

    def overhead(self):
        """Photos a second through the service and through `replay`, against the extractor alone."""
        extractor = Extractor(
            Bundle(self.options["cues"]), models_dir=self.options["models"], cache_dir=CACHE
        )
        files = self.files * (8 if not extractor.bundle.has_bodies else 1)
        count = len(files)

        def bare():
            started = time.monotonic()
            with ThreadPoolExecutor(extractor.concurrency) as threads:
                list(
                    threads.map(lambda file: extractor.extract([extractor.decode(file.read_bytes())]), files)
                )
            return count / (time.monotonic() - started)

        rates = {"bare": [bare()]}
        with self.serving() as (topics, _):
            rates["serve"] = count / seconds_until_answered(topics, self.uploads(count, 8))
        folder = self.fresh()
        source, out = write_jsonl(folder / "events", self.uploads(count, 1)), folder / "out"
        with subprocess.Popen(
            [*COMMAND, "replay", source, *flags(store=folder / "s", out=out, **self.options)]
        ):
            first, first_s = _lines_reach(out, 1)
            _, last_s = _lines_reach(out, count)
        rates["replay"] = (count - first) / (last_s - first_s)
        bare_rate = np.mean([*rates.pop("bare"), bare()])
        return {
            "bare photos/s": bare_rate,
            **{f"{name} / bare": rate / bare_rate for name, rate in rates.items()},
        }

    def latency(self):
        """Seconds from an upload to its record: on an idle service, then behind another user's import."""
        with self.serving(partitions=1) as (topics, _):
            idle = [seconds_until_answered(topics, [each]) for each in self.uploads(40, 1, "idle")]
            topics.send(*self.uploads(5_000, 1, "importer"))
            busy = [seconds_until_answered(topics, [each]) for each in self.uploads(10, 1, "other")]
        return {
            "idle median": np.median(idle),
            "idle p95": np.percentile(idle, 95),
            "longest behind an import": max(busy),
        }

    def stubbed(self):
        """Photos a second, Kafka to Kafka, for 1,000 users when extraction costs nothing."""
        rates, uploads = {}, self.uploads(20_000, 1_000)
        for shards in (1, 2):
            with self.serving(command=STUBBED, shards=shards) as (topics, _):
                rates[f"photos/s, {shards} shards"] = len(uploads) / seconds_until_answered(topics, uploads)
        return rates

    def large(self):
        """Seconds from Kafka for an idle user with 20,000 made-up photos, with no extraction or delay."""
        store = Store(str((folder := self.fresh()) / "store"))
        store.check()
        store.remember(StoreConfig(served=True))
        fill(store.location, "p0", 20_000)
        writer = Writer(store)

        def seconds_until(sent, is_done):
            started, before = time.monotonic(), store.log("p0").head()
            topics.send(sent.model_dump(mode="json", exclude_none=True))
            while (status := jobs.status(writer, "p0", False)).revision == before or not is_done(status):
                time.sleep(0.02)
            return time.monotonic() - started

        with self.serving(folder=folder, command=STUBBED, retrain_delay_s=0.05) as (topics, _):
            deletion = new_event("photo.deleted", user_id="p0", photo_id=synthetic.photo_id(5_000))
            return {
                "an upload, until its record": seconds_until_answered(topics, self.uploads(1, 1)),
                "a tag, until settled": seconds_until(
                    synthetic.tag("p0", 9_000, 0), lambda now: not now.wants_retrain
                ),
                "a deletion, until purged": seconds_until(deletion, lambda now: not now.user.purge_from),
            }

    def start(self):
        """Seconds until `tag` prints its result for one new photo, with the models converted already."""
        folder, seconds = self.fresh(), []
        shutil.copy(self.files[0], folder)
        for _ in range(3):
            command = [
                *COMMAND,
                "tag",
                folder,
                *flags(store=self.fresh(), models=self.options["models"], cues=self.options["cues"]),
            ]
            started = time.monotonic()
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
                process.stdout.readline()
                seconds.append(time.monotonic() - started)
                process.stdout.read()
        return {"median seconds": np.median(seconds)}

    def memory(self):
        """The proportional set size of all the service's processes, in GB, as 10,000 photos go through."""
        sizes = {}
        with self.serving() as (topics, service):
            topics.send(*self.uploads(10_000, 20))
            while (done := service.metric("photos_total")) < 10_000:
                size = 0
                for process in [psutil.Process(service.process.pid), *service.processes()]:
                    with suppress(psutil.Error):
                        size += process.memory_full_info().pss
                until = f"peak up to photo {int(done // 2_000 + 1) * 2_000}"
                sizes[until] = max(sizes.get(until, 0), size / 1e9)
                time.sleep(10)
        return sizes


def seconds_until_answered(topics, uploads):
    data = (each["data"] for each in uploads)
    waiting = {
        json.dumps([each["user_id"], str(each["photo_id"])], separators=(",", ":")).encode() for each in data
    }
    started = time.monotonic()
    topics.send(*uploads)
    while waiting:
        waiting -= {record.key for record in topics.suggestions.next()}
    return time.monotonic() - started


def _lines_reach(path, count):
    while True:
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        if (photos := len({line.partition('"revision"')[0] for line in lines})) >= count:
            return photos, time.monotonic()
        time.sleep(0.2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--models", type=Path)
    parser.add_argument("--cues", choices=["all", "face"], default="all")
    parser.add_argument(
        "measures",
        nargs="+",
        choices=["overhead", "latency", "stubbed", "large", "start", "memory"],
    )
    arguments = parser.parse_args()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(Broker(scratch / "kafka", CACHE))
        bench = Bench(arguments.photos.resolve(), arguments.models, arguments.cues, scratch, broker)
        for measure in arguments.measures:
            for name, value in getattr(bench, measure)().items():
                print(f"{measure}: {name}: {value:.2f}", flush=True)


if __name__ == "__main__":
    main()
