"""Times one bridge on a backlog of S3 notifications: `python -m benchmarks.bridge`."""

import tempfile
import time
from pathlib import Path

import psutil
from platformdirs import user_cache_path

from tests.bridge.secured import SecuredBroker
from tests.bridge.test_on_kafka import Bridge, uploads
from tests.services.harness import Topics

MESSAGES = 30_000


def main(folder):
    with SecuredBroker(folder, user_cache_path("personrec")) as kafka, Topics(kafka.plain, 3) as topics:
        bridge = Bridge(kafka, topics, folder / "log", session_timeout_s=20)
        bridge.feed(uploads(range(MESSAGES)), "lz4")
        with bridge:
            process = psutil.Process(bridge.process.pid)

            def reading():
                return bridge.metric("bridge_messages_total"), time.monotonic(), sum(process.cpu_times()[:2])

            bridge.eventually(lambda: reading()[0])
            first = reading()
            while (last := reading())[0] < MESSAGES:
                time.sleep(0.5)
            messages, wall_s, cpu_s = (end - start for start, end in zip(first, last, strict=True))
            print(f"{messages / wall_s:.0f} messages/s, {messages / cpu_s:.0f} for each second of CPU,")
            print(f"{process.memory_info().rss / 2**20:.0f} MiB, load {psutil.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
