"""The errors that are somebody's to mend, as opposed to bugs."""

from dataclasses import dataclass


class SetupError(Exception):
    """A mistake in settings or surroundings. The message is one sentence that says what to do."""


@dataclass(frozen=True, slots=True)
class Failure:
    """Why one event or photo could not be used. It holds no secret, so it may be stored and sent."""

    reason: str
    """A stable code in snake case."""
    message: str
    retryable: bool = False


class InputError(Exception):
    """One event or photo cannot be used; the stream goes on without it."""

    def __init__(self, reason: str, message: str, retryable: bool = False) -> None:
        super().__init__(reason, message, retryable)
        self.failure = Failure(reason, message, retryable)

    def __str__(self) -> str:
        return self.failure.message


class TransientError(InputError):
    """A photo's source is unwell. Worth another try soon, until a deadline makes it a dead letter."""

    def __init__(self, reason: str, message: str, retryable: bool = True) -> None:
        super().__init__(reason, message, retryable)
