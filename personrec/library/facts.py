"""What a photo's facts add up to. They are read in time order, so arrival order does not matter."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

from personrec.errors import InputError
from personrec.library.detections import Detections
from personrec.library.state import BEFORE_ALL, Fact, State, Upload, digest
from personrec.recognition.features import Feedback
from personrec.vision.geometry import lies_aside, pick

MAX_FACTS_PER_PHOTO = 1_000
_NOTHING_SAID = Feedback()


def add_fact(state: State, photo_id: str, fact: Fact) -> None:
    if facts := with_fact(state, state.facts.get(photo_id, ()), fact):
        state.facts[photo_id] = facts


def with_fact(state: State, facts: Sequence[Fact], fact: Fact) -> tuple[Fact, ...]:
    """A photo's facts with one more, less its name if that person has been deleted since."""
    if fact.person_id and fact.stamp < state.deletions.get(digest("person", fact.person_id), BEFORE_ALL):
        additions = without_name(fact)
    else:
        additions = [fact]
    more = _without_repeats([*facts, *additions])
    # A photo that is full of names can still be corrected, and any photo can be trashed.
    most = MAX_FACTS_PER_PHOTO * (1 if fact.person_id else 2)
    if len(more) > max(most, len(facts)) and not fact.kind.startswith("photo."):
        raise InputError("too_much_feedback", f"The photo has reached {most} facts.")
    return more


def set_facts(state: State, photo_id: str, facts: Iterable[Fact]) -> None:
    if ordered := _without_repeats(facts):
        state.facts[photo_id] = ordered
    else:
        state.facts.pop(photo_id, None)


def _without_repeats(facts: Iterable[Fact]) -> tuple[Fact, ...]:
    """In time order, with only the latest of those that say the same."""
    newest_first = sorted(facts, key=lambda fact: fact.stamp)[::-1]
    latest: dict[Fact, Fact] = {}
    for fact in newest_first:
        # Equal boxes may be on different versions, so they say the same only once they pick one instance.
        unbound = fact.user_box is not None and fact.instance_id is None
        latest.setdefault(fact if unbound else replace(fact, stamp=BEFORE_ALL), fact)
    return tuple(latest.values())[::-1]


def without_name(fact: Fact) -> list[Fact]:
    """What is left of a fact when its person is forgotten. A tag still displaces the tag before it."""
    return [replace(fact, kind="person.untagged", person_id=None)] if fact.kind == "person.tagged" else []


def is_trashed(state: State, photo_id: str) -> bool:
    facts = [fact for fact in state.facts.get(photo_id, ()) if fact.kind.startswith("photo.")]
    ends = [fact.stamp for fact in facts if fact.until_upload and fact.kind == "photo.restored"]
    ended = max([state.uploads[photo_id].stamp if photo_id in state.uploads else BEFORE_ALL, *ends])
    moves = [fact.kind for fact in facts if not (fact.until_upload and fact.stamp <= ended)]
    return bool(moves) and moves[-1] == "photo.trashed"


def is_loose(fact: Fact, upload: Upload) -> bool:
    """Whether the fact has a box on this version that no instance has claimed yet."""
    return fact.instance_id is None and fact.user_box is not None and fact.stamp >= upload.replaced


def bind(facts: Sequence[Fact], upload: Upload, detections: Detections) -> list[Fact]:
    """Give each loose fact the instance that its box picks."""

    def bound(fact: Fact) -> Fact:
        row = pick(detections.present, fact.user_box) if fact.user_box and is_loose(fact, upload) else None
        return fact if row is None else replace(fact, instance_id=detections.metadata.instance_ids[row])

    return [bound(fact) for fact in facts]


def feedback(
    facts: Sequence[Fact], upload: Upload, detections: Detections, resolve: Callable[[str], str]
) -> tuple[Feedback, ...]:
    instance_ids = detections.metadata.instance_ids
    said: dict[str, Feedback] = {}
    for fact in facts:
        if fact.instance_id in instance_ids:
            name = resolve(fact.person_id) if fact.person_id else None
            now = _after(said.get(fact.instance_id, _NOTHING_SAID), fact, name)
            # A box drawn on an earlier version says nothing of where people stand in this one.
            if fact.kind == "person.tagged" and fact.user_box and fact.stamp >= upload.replaced:
                row = instance_ids.index(fact.instance_id)
                now = replace(now, aside=lies_aside(detections.instances, row, fact.user_box))
            said[fact.instance_id] = now
    # A tag under an ignore comes back with `instance.restored`, and counts for nothing until then.
    said = {key: _untagged(value) if value.ignored else value for key, value in said.items()}
    return tuple(said.get(instance_id, _NOTHING_SAID) for instance_id in instance_ids)


def _after(before: Feedback, fact: Fact, name: str | None) -> Feedback:
    match fact.kind:
        case "person.tagged":
            return Feedback(name, before.rejected - {name})
        case "suggestion.rejected" if name:
            return replace(
                _untagged(before) if before.tag == name else before, rejected=before.rejected | {name}
            )
        case "person.untagged":
            return _untagged(before)
        case _:
            return replace(before, ignored=fact.kind == "instance.ignored")


def _untagged(said: Feedback) -> Feedback:
    return replace(said, tag=None, aside=False)


def photos_naming(state: State, person_ids: Collection[str]) -> set[str]:
    return state.facts.keys_holding("facts", person_ids, "person_id")
