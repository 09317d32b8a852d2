"""`serve`: Kafka to Kafka."""

from functools import partial

import typer

from personrec.errors import SetupError
from personrec.store.store import Store, StoreConfig
from personrec_services.cluster import ray_session
from personrec_services.health import Health, health_endpoints
from personrec_services.opening import open_store
from personrec_services.settings import ServeSettings


def serve(settings: ServeSettings) -> None:
    """Consume upload and feedback events from Kafka, and publish who is in each photo."""
    from personrec_services.kafka.binding import bind, check_binding, rebind
    from personrec_services.kafka.clients import check_topics
    from personrec_services.kafka.sending import Sender
    from personrec_services.kafka.topics import TopicStream

    store = Store(settings.store)
    if not (settings.consent or (store.config() or StoreConfig()).consent):
        raise SetupError(
            "Set --consent: 'required' fetches nothing of a user's before user.opted_in; "
            "'assumed' is for platforms that have consent already."
        )
    if len(set(settings.topics)) < len(settings.topics):
        raise SetupError("The events, suggestions, receipts and dead letters each need a topic of their own.")
    check_topics(settings, settings.topics)
    if settings.rebind:
        store.check()
        rebind(settings, store)
        typer.echo(f"The store now belongs to the group {settings.group!r}; start serve without --rebind.")
        return
    check_binding(settings, store)
    bundle = open_store(settings, may_relax_consent=True)
    store_id = bind(settings, store)
    pipeline = None
    with (
        health_endpoints(settings, lambda: pipeline.health() if pipeline else Health()),
        ray_session(settings.ray_address),
    ):
        from personrec_services.pipeline import Pipeline

        pipeline = Pipeline(settings, bundle, live=True, publisher=True)
        pipeline.run([partial(TopicStream, settings, Sender(settings), store_id)] * settings.shards)
