"""`serve`: Kafka to Kafka."""

from functools import partial

from personrec.errors import SetupError
from personrec.store.store import Choices, Store
from personrec_services.cluster import ray_session
from personrec_services.health import Health, health_endpoints
from personrec_services.opening import open_store
from personrec_services.settings import ServeSettings


def serve(settings: ServeSettings) -> None:
    """Consume upload and feedback events from Kafka, and publish who is in each photo."""
    from personrec_services.streams.clients import check_topics
    from personrec_services.streams.topics import TopicStream

    store = Store(settings.store)
    store.check()
    if not (settings.consent or (store.choices() or Choices()).consent):
        raise SetupError(
            "Set --consent: 'required' fetches nothing of a user's before user.opted_in; "
            "'assumed' is for platforms that have consent already."
        )
    topics = (
        settings.events_topic,
        settings.suggestions_topic,
        settings.receipts_topic,
        settings.dead_letters_topic,
    )
    if len(set(topics)) < len(topics):
        raise SetupError("The events, suggestions, receipts and dead letters each need a topic of their own.")
    check_topics(settings, topics)
    cues = open_store(settings, may_relax_consent=True)
    store.begin_serving()
    pipeline = None
    with (
        health_endpoints(settings, lambda: pipeline.health() if pipeline else Health()),
        ray_session(settings.ray_address),
    ):
        from personrec_services.actors.pipeline import Pipeline

        pipeline = Pipeline(settings, cues, live=True, publisher=True)
        pipeline.run([partial(TopicStream, settings)] * settings.shards)
