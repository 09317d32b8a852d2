"""Which time an event counts at, given that its sender's clock may be fast. See docs/events.md."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from personrec.contract import events
from personrec.contract.events import Event
from personrec.library.facts import set_facts
from personrec.library.people import set_merges
from personrec.library.state import NO_TIME_US, Stamp, State

_SECOND_US = 1_000_000
JITTER_US = _SECOND_US
"""How far an event's time may be past its Kafka timestamp although both clocks are right."""
DRIFT_US = 5 * 60 * _SECOND_US
MAX_SKEW_US = 2 * 24 * 3600 * _SECOND_US
"""More than any wrong time zone. A time further ahead says nothing at all."""
_FIRST_YEAR = 2000  # An earlier timestamp is a zero, or seconds taken for milliseconds.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def time_of(event: Event) -> int:
    """As the event gives it."""
    return _microseconds(event.time) if event.time else NO_TIME_US


def _published_us(event: Event, now_us: int) -> int:
    published = event._published
    return min(_microseconds(published), now_us) if published and published.year >= _FIRST_YEAR else now_us


def believed_time(event: Event, now_us: int, latest_us: int) -> int:
    """`latest_us` is that of the user's events so far."""
    time_us, published_us = time_of(event), _published_us(event, now_us)
    removes = events.erases(event) or isinstance(event, events.PhotoDeleted | events.PersonDeleted)
    if time_us > now_us:
        return _in_arrival_order(time_us, published_us, min(latest_us, published_us), removes)
    if JITTER_US < time_us - published_us <= MAX_SKEW_US:
        # Here it may be the timestamp that is wrong. But the event never counts as later than it says, or
        # its redelivery would get past an erasure made since.
        return _in_arrival_order(time_us, published_us, min(latest_us, time_us), removes)
    return time_us


def _in_arrival_order(time_us: int, received_us: int, latest_us: int, removes: bool) -> int:
    """For an event dated after it was received: after all that came before it, and early enough to yield to
    what follows. A replay of something older than its clock's error still loses to it."""
    ahead_us = time_us - received_us
    if removes:  # It must also keep out older events that have yet to arrive.
        return max(latest_us, received_us - min(ahead_us, DRIFT_US))
    return latest_us if ahead_us > MAX_SKEW_US else max(latest_us, received_us - max(ahead_us, DRIFT_US))


def removal_reach(event: Event, stamp: Stamp, now_us: int, latest_us: int) -> Stamp:
    """Up to which stamp an erasure or a deletion removes. What is here already, yet dated after the removal
    was published, came from a clock that is ahead of the removal's."""
    reach_us = min(latest_us, stamp.time_us + DRIFT_US)
    return (
        Stamp(reach_us, stamp.arrival)
        if reach_us > max(stamp.time_us, _published_us(event, now_us))
        else stamp
    )


def bound_stamps(state: State, now_us: int) -> set[str]:
    """Migrate a user without `latest_us`: stamps in the future get the times that they would get today.

    Returns the photos whose facts have moved.
    """
    user, uploads, people = state.user, state.uploads.load().values(), state.people.load()
    removals = {user.erasure_watermark, *state.deletions.load().values()}
    stamps = {
        *removals,
        user.consent_stamp,
        *(stamp for upload in uploads for stamp in (upload.stamp, upload.replaced)),
        *(fact.stamp for facts in state.facts.load().values() for fact in facts),
        *(merge.stamp for person in people.values() for merge in person.merges),
    }
    latest_us, new = NO_TIME_US, {}
    for stamp in sorted(stamps, key=lambda stamp: stamp.arrival):
        time_us, arrival = stamp
        if time_us > now_us:
            time_us = _in_arrival_order(time_us, now_us, latest_us, stamp in removals)
        new[stamp], latest_us = Stamp(time_us, arrival), max(latest_us, time_us)

    state.user = replace(
        user,
        erasure_watermark=new[user.erasure_watermark],
        consent_stamp=new[user.consent_stamp],
        latest_us=latest_us,
    )
    for key, stamp in list(state.deletions.items()):
        state.deletions[key] = new[stamp]
    for key, upload in list(state.uploads.items()):
        state.uploads[key] = replace(upload, stamp=new[upload.stamp], replaced=new[upload.replaced])
    for key, person in people.items():
        set_merges(state, key, (replace(merge, stamp=new[merge.stamp]) for merge in person.merges))
    moved = {
        key for key, facts in state.facts.items() if any(new[each.stamp] != each.stamp for each in facts)
    }
    for key in moved:
        set_facts(state, key, [replace(fact, stamp=new[fact.stamp]) for fact in state.facts[key]])
    return moved
