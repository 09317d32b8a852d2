"""The Kafka errors that no retry mends, and what does."""

from kafka import errors
from kafka.consumer.fetcher import RecordTooLargeError

from personrec.errors import SetupError

TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)
_FIXES: dict[type | tuple[type, ...], str] = {
    errors.TopicAuthorizationFailedError: "grant Read on the topic that is read, and Write on the others",
    errors.GroupAuthorizationFailedError: "grant Read on the consumer group",
    errors.TransactionalIdAuthorizationFailedError: (
        "grant Write on the transactional ids that start with GROUP-EVENTS_TOPIC-"
    ),
    errors.ClusterAuthorizationFailedError: "grant IdempotentWrite on the cluster",
    errors.SaslAuthenticationFailedError: "check --sasl-username and PERSONREC_SASL_PASSWORD",
    TOO_LARGE: "raise the topic's max.message.bytes",
    RecordTooLargeError: "lower the max.message.bytes of the topic that is read",
    errors.InvalidRecordError: "a topic of dead letters, which have no key, needs cleanup.policy=delete",
    errors.InvalidTimestampError: "check this machine's clock, and the topic's limits on timestamps",
    errors.InvalidSessionTimeoutError: "set --session-timeout-s within the broker's limits",
    errors.InvalidTransactionTimeoutError: "raise the broker's transaction.max.timeout.ms to a minute",
    errors.InvalidTopicError: "check the topics' names",
    errors.UnsupportedCompressionTypeError: "choose another --compression",
}


def raise_if_lasting(error: BaseException | None, topic: str | None = None) -> None:
    """Raises SetupError, also where the client has wrapped the cause in an error of its own."""
    if error is None:
        return
    for kinds, fix in _FIXES.items():
        if isinstance(error, kinds):
            where = f" a message for {topic}" if topic else ""
            raise SetupError(f"Kafka refuses{where} ({error}): {fix}, and start again.") from None
    for cause in (error.__cause__, *error.args):
        if isinstance(cause, BaseException):
            raise_if_lasting(cause, topic)
