"""What the page may ask for: contract events about what it shows, and the events that undo them."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel

from personrec.contract import events
from personrec.contract.events import Event
from personrec.contract.parsing import new_event
from personrec.errors import InputError
from personrec_services.review.overview import Instance, Overview

SOURCE = "personrec/review"
Key = Literal["photo_id", "instance_id", "box", "part", "person_id", "group_id", "instance_ids", "into"]


class Step(BaseModel):
    """An event without its envelope and its user."""

    type: Literal[
        "person.tagged",
        "person.untagged",
        "suggestion.rejected",
        "instance.ignored",
        "instance.restored",
        "group.named",
        "person.merged",
    ]
    data: dict[Key, object]

    def event(self, user_id: str) -> Event:
        return new_event(self.type, SOURCE, user_id=user_id, **self.data)


def targets(overview: Overview, event: Event) -> list[Instance]:
    """The instances that an event names. Raises InputError if the page was out of date."""
    data = event.data
    if isinstance(data, events.Target):
        stands, ids = data.photo_id in overview.photos, [data.instance_id] if data.instance_id else []
    elif isinstance(data, events.GroupData):
        stands, ids = bool(data.instance_ids), list(data.instance_ids or ())
    else:
        stands, ids = isinstance(data, events.MergeData) and data.person_id in overview.people, []
    if not (stands and all(key in overview.instances for key in ids)):
        raise InputError("out_of_date", "That is no longer in the library.")
    return [overview.instances[key] for key in ids]


def inverse(event: Event, instances: Iterable[Instance]) -> list[Step] | None:
    """None where the contract has no way back: a rejection, a merge, or a box that may make an instance."""
    if event.type in ("suggestion.rejected", "person.merged"):
        return None
    return [step for instance in instances for step in _way_back(event, instance)] or None


def _way_back(event: Event, instance: Instance) -> list[Step]:
    person = instance.person
    target: dict[Key, object] = {"photo_id": instance.photo_id, "instance_id": person.instance_id}
    if event.type in ("instance.ignored", "instance.restored"):
        return [
            Step(type="instance.ignored" if person.status == "ignored" else "instance.restored", data=target)
        ]
    if person.status == "ignored":
        raise InputError("ignored", "This one is ignored; restore it first.")
    steps = [
        Step(type="person.tagged", data=target | {"person_id": person.person_id})
        if person.status == "tagged"
        else Step(type="person.untagged", data=target)
    ]
    # A tag lifts an earlier rejection of its name.
    if (
        isinstance(event.data, events.NamedTarget | events.GroupData)
        and event.data.person_id in instance.rejected
    ):
        steps.append(Step(type="suggestion.rejected", data=target | {"person_id": event.data.person_id}))
    return steps
