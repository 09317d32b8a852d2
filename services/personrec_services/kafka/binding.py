"""Keeps a store and a consumer group together, so that no event is spent on another store."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from kafka import TopicPartition
from kafka.errors import CommitFailedError, KafkaError

from personrec.errors import SetupError
from personrec.photos.redact import redact
from personrec.store.store import Binding, Store, StoreConfig
from personrec_services.kafka import clients
from personrec_services.kafka.refusals import raise_if_lasting
from personrec_services.settings import ServeSettings

_CALL_TIMEOUT_MS = 30_000


def check_binding(settings: ServeSettings, store: Store) -> None:
    """Writes nothing, so a mistyped store is not made."""
    # The offsets first: a rival that has committed any has bound the store before.
    with _group(settings) as (_, offsets):
        store_ids = [offset.metadata for offset in offsets.values()]
    if binding := store.binding():
        if (binding.group, binding.topic) != (settings.group, settings.events_topic):
            raise SetupError(
                f"The store {redact(settings.store)} belongs to the group {binding.group!r} on the topic "
                f"{binding.topic!r}; check --store, --group and --events-topic. To move it on purpose, run "
                "this command once with --rebind."
            )
        check_offsets(settings, binding.id, store_ids)
    elif any(store_ids) or (store_ids and not (store.config() or StoreConfig()).served):
        raise _another_store(settings)


def check_offsets(settings: ServeSettings, store_id: str, store_ids: Iterable[str]) -> None:
    """Offsets that Kafka's own tools have reset bear no id."""
    if any(other and other != store_id for other in store_ids):
        raise _another_store(settings)


def bind(settings: ServeSettings, store: Store) -> str:
    """Returns the store's id."""
    while not (binding := store.binding()):
        store.bind(Binding(group=settings.group, topic=settings.events_topic))
    return binding.id


def rebind(settings: ServeSettings, store: Store) -> None:
    """The group's offsets stay where they are."""
    binding = Binding(group=settings.group, topic=settings.events_topic)
    with _group(settings) as (consumer, offsets):
        if offsets:
            stamped = {key: offset._replace(metadata=binding.id) for key, offset in offsets.items()}
            consumer.commit(stamped, timeout_ms=_CALL_TIMEOUT_MS)
    store.bind(binding, overwrite=True)


def _another_store(settings: ServeSettings) -> SetupError:
    return SetupError(
        f"The group {settings.group!r} has applied events of {settings.events_topic!r} to another store than "
        f"{redact(settings.store)}; check --store. To start afresh on purpose, give a new --group, or run "
        "this command once with --rebind to go on from this group's offsets."
    )


@contextmanager
def _group(settings: ServeSettings) -> Iterator[tuple[Any, dict[Any, Any]]]:
    """A consumer that does not join the group, and the group's offsets."""
    try:
        with closing(clients.consumer(settings, group_id=settings.group)) as consumer:
            numbers = consumer.partitions_for_topic(settings.events_topic) or ()
            partitions = [TopicPartition(settings.events_topic, number) for number in numbers]
            consumer.assign(partitions)
            found = {key: consumer.committed(key, True, _CALL_TIMEOUT_MS) for key in partitions}
            yield consumer, {key: offset for key, offset in found.items() if offset}
    except CommitFailedError:
        raise SetupError(f"The group {settings.group!r} is running; stop it before --rebind.") from None
    except KafkaError as error:
        raise_if_lasting(error)
        raise SetupError(f"Kafka did not give the group's offsets ({error!r}); try again.") from None
