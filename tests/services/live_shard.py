"""The service's shard on a real broker, but in this process and with made-up photos."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from personrec.store.store import Store, StoreConfig
from personrec_services.kafka.binding import bind
from personrec_services.kafka.sending import Sender
from personrec_services.kafka.topics import TopicStream
from personrec_services.settings import ServeSettings
from personrec_services.shard.processor import RunMode
from personrec_services.shard.shard import Shard
from tests.library.world import ALL_CUES, Camera
from tests.services.harness import eventually


def serve_settings(topics, store, **options):
    return ServeSettings(**{**topics.options, "group": topics.group, "store": str(store), **options})


class LiveShard:
    def __init__(self, topics, folder, served=True, **options):
        settings, store = serve_settings(topics, folder, **options), Store(str(folder))
        store.remember(StoreConfig(consent="assumed", served=served))
        self._shard = Shard(settings, RunMode(True, True, ALL_CUES), Camera())
        stream = partial(TopicStream, settings, Sender(settings), bind(settings, store))
        self._thread = ThreadPoolExecutor(1)
        self.run = self._thread.submit(self._shard.run, stream)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._shard.stop()
        self._thread.shutdown()

    def eventually(self, condition):
        return eventually(lambda: self.run.result() if self.run.done() else condition(), 90)

    def lags(self):
        [lag] = (each for each in self._shard.health().metrics if each.name == "personrec_lag_events")
        return [sample.value for sample in lag.samples]
