"""`bridge`: a platform's own topic to ours."""

import signal

from personrec.errors import SetupError
from personrec_services.health import health_endpoints
from personrec_services.settings import BridgeSettings


def bridge(settings: BridgeSettings) -> None:
    """Turn S3 notifications, or any JSON through a mapping, into events keyed by user."""
    from personrec_services.bridge.mapping import FieldMapping
    from personrec_services.bridge.notifications import Notifications
    from personrec_services.bridge.relay import Relay
    from personrec_services.kafka.clients import check_topics

    relay = Relay(settings, FieldMapping(settings.mapping) if settings.mapping else Notifications(settings))
    if len(set(settings.topics)) < len(settings.topics):
        raise SetupError("The source, the events and the dead letters each need a topic of their own.")
    check_topics(settings, settings.topics)

    def stop(number: int, _: object) -> None:
        relay.stop()
        signal.signal(number, signal.SIG_DFL)  # A second one ends the process at once.

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    with health_endpoints(settings, relay.health):
        relay.run()
