"""Prometheus metrics. Each actor keeps its own, and the command's process gathers them."""

from collections.abc import Iterable, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric

_SECONDS = (0.005, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300)


class _Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()

    def collect(self) -> list[Metric]:
        return list(self.registry.collect())

    def counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(f"personrec_{name}", text, labels, registry=self.registry)

    def gauge(self, name: str, text: str, *labels: str) -> Gauge:
        return Gauge(f"personrec_{name}", text, labels, registry=self.registry)

    def histogram(self, name: str, text: str, *labels: str, buckets: Iterable[float] = _SECONDS) -> Histogram:
        return Histogram(f"personrec_{name}", text, labels, registry=self.registry, buckets=tuple(buckets))

    def stage_seconds(self) -> Histogram:
        return self.histogram(
            "stage_seconds", "Time of one batch of photos or events in each stage.", "stage"
        )


class ShardMetrics(_Metrics):
    def __init__(self) -> None:
        super().__init__()
        self.events = self.counter("events", "Events finished.", "type")
        self.photos = self.counter("photos", "Photos extracted and committed.")
        self.records = self.counter("records", "Records sent.")
        self.dead_letters = self.counter("dead_letters", "Dead letters sent.", "reason")
        self.dropped = self.counter("dropped_events", "Events left out on purpose.", "reason")
        self.retrains = self.counter("retrains", "Retrainings finished.")
        self.reviews = self.counter("suggestions_reviewed", "Suggestions that users judged.", "outcome")
        self.erasures = self.counter("erasures", "Erasure receipts sent.")
        self.faults = self.counter("faults", "Faults that were retried.", "kind")
        self.lag = self.gauge("lag_events", "Events not yet finished.", "partition")
        self.stages = self.stage_seconds()
        self._upgraded_users = self.counter("upgrade_users", "Users whom an upgrade reached.", "outcome")
        self._upgraded_photos = self.counter("upgrade_photos", "Their photos.", "original")

    def count_upgrade(self, outcome: str, photos: int, gone: int) -> None:
        self._upgraded_users.labels(outcome).inc()
        self._upgraded_photos.labels("gone").inc(gone)
        self._upgraded_photos.labels("other").inc(photos - gone)


class PoolMetrics(_Metrics):
    def __init__(self) -> None:
        super().__init__()
        self.extractors = self.gauge("extractors", "Extractors in the pool.", "state")
        self.queued = self.gauge("queued_photos", "Photos waiting for an extractor.")
        self.crashes = self.counter("extractor_crashes", "Extractors lost while at work.")
        self.batches = self.histogram(
            "batch_photos", "Photos in a batch.", buckets=(1, 2, 4, 8, 16, 32, 64, 128)
        )
        self.stages = self.stage_seconds()


class BridgeMetrics(_Metrics):
    def __init__(self) -> None:
        super().__init__()
        self.messages = self.counter("bridge_messages", "The platform's messages finished.", "outcome")
        self.events = self.counter("bridge_events", "Events sent.", "type")
        self.dead_letters = self.counter("bridge_dead_letters", "Dead letters sent.", "reason")
        self.faults = self.counter("bridge_faults", "Failures of Kafka that were retried.")
        self.lag = self.gauge("bridge_lag_messages", "The platform's messages not yet finished.", "partition")


def set_lag(gauge: Gauge, by_partition: Mapping[int, int]) -> None:
    """Replaces the gauge's samples, so that partitions which have moved away are dropped."""
    gauge.clear()
    for partition, count in by_partition.items():
        gauge.labels(partition).set(count)


def merged(by_actor: Mapping[str, Iterable[Metric]]) -> list[Metric]:
    """Returns one family for each name, with the label `actor` on each sample."""
    families: dict[str, Metric] = {}
    for actor, metrics in by_actor.items():
        for metric in metrics:
            family = families.setdefault(metric.name, Metric(metric.name, metric.documentation, metric.type))
            family.samples += [
                sample._replace(labels={**sample.labels, "actor": actor}) for sample in metric.samples
            ]
    return list(families.values())


def totals(metrics: Iterable[Metric], name: str, label: str = "") -> dict[str, int]:
    """Returns a counter's sum for each value of one label."""
    sums: dict[str, int] = {}
    for sample in (sample for metric in metrics for sample in metric.samples):
        if sample.name == f"personrec_{name}_total":
            key = sample.labels.get(label, "")
            sums[key] = sums.get(key, 0) + int(sample.value)
    return sums
