"""`kafka`: a broker for trying the service."""

import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from personrec_services.settings import CacheSettings, TopicSettings

_EVENT_PARTITIONS = 4


def kafka(
    settings: CacheSettings, port: Annotated[int, typer.Option(help="The port on 127.0.0.1.")] = 9092
) -> None:
    """Run a single-node Apache Kafka on loopback, with the topics made. Needs Java 17 and Maven."""
    from personrec_services.kafka.broker import Broker

    topics = TopicSettings()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    data_dir = settings.cache_dir / "kafka-data"
    with suppress(KeyboardInterrupt), Broker(data_dir, settings.cache_dir, port) as broker:
        broker.create_topic(topics.events_topic, _EVENT_PARTITIONS)
        broker.create_topic(topics.suggestions_topic, _EVENT_PARTITIONS, compacted=True)
        broker.create_topic(topics.receipts_topic, 1)
        broker.create_topic(topics.dead_letters_topic, 1)
        typer.echo(f"Kafka is on {broker.address}, with its data in {data_dir}. Ctrl-C stops it. Next:")
        typer.echo(
            f"  personrec serve --brokers {broker.address} --store DIR --photo-root DIR --consent assumed"
        )
        broker.wait()
