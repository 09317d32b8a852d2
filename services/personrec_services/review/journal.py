"""Recent actions: those waiting to be sent, those on their way, and those that can be undone."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from personrec.contract.events import Event, NamedTarget, PersonMerged
from personrec.errors import InputError
from personrec.library.clocks import time_of
from personrec_services.review.actions import Step, inverse, targets
from personrec_services.review.overview import Overview
from personrec_services.review.views import list_id

_KEPT_ACTIONS = 200
_PATIENCE_S = 30


@dataclass(slots=True, eq=False)
class Action:
    user_id: str
    label: str
    events: list[Event]
    card_ids: list[str]
    way_back: list[Step] | None
    """Without one, the action is held for a while instead, and undoing it means not sending it."""
    due_s: float
    can_undo: bool = True
    sent_s: float | None = None
    problem: str | None = None


class Journal:
    """Thread-safe. The clock gives seconds."""

    def __init__(self, hold_s: float, clock: Callable[[], float]) -> None:
        self._hold_s = hold_s
        self._clock = clock
        self._lock = threading.RLock()
        self._actions: list[Action] = []

    def add(self, overview: Overview, label: str, steps: Sequence[Step], is_undo: bool = False) -> None:
        """The events carry the time of this call, so holding one back does not let it outrank later ones."""
        events = [step.event(overview.user_id) for step in steps]
        touched = [targets(overview, event) for event in events]
        ways = [[] if is_undo else inverse(*pair) for pair in zip(events, touched, strict=True)]
        way_back = None if None in ways else [step for way in ways for step in way or ()]
        ids = [each.person.instance_id for instances in touched for each in instances]
        ids += [list_id("person", each.data.person_id) for each in events if isinstance(each, PersonMerged)]
        due_s = self._clock() + self._hold_s * (way_back is None)
        with self._lock:
            self._actions.append(Action(overview.user_id, label, events, ids, way_back, due_s, not is_undo))
            old = self._actions[:-_KEPT_ACTIONS]
            self._actions[: len(old)] = [action for action in old if action.sent_s is None]

    def undo(self, overview: Overview) -> None:
        """Take back the user's last action. If it is too late for that, the next call goes further back."""
        with self._lock:
            action = next((each for each in self._of(overview.user_id)[::-1] if each.can_undo), None)
            if action is None:
                raise InputError("nothing_to_undo", "There is nothing to undo.")
            action.can_undo = False
            if action.sent_s is None:
                self._actions.remove(action)
            elif action.way_back is None:
                raise InputError("too_late", f"Too late to undo “{action.label}”: it has been sent.")
            else:
                self.add(overview, f"Undone: {action.label}", action.way_back, is_undo=True)

    def take(self, everything: bool = False) -> Action | None:
        """The next action to send."""
        with self._lock:
            for action in self._actions:
                if action.sent_s is None and (everything or action.due_s <= self._clock()):
                    action.sent_s = self._clock()
                    return action
        return None

    def fail(self, action: Action, problem: str) -> None:
        with self._lock:
            action.problem, action.can_undo = problem, False

    def forget(self, user_id: str, unsent_too: bool) -> None:
        with self._lock:
            self._actions = [
                each
                for each in self._actions
                if each.user_id != user_id or (each.sent_s is None and not unsent_too)
            ]

    def status(self, overview: Overview) -> dict[str, Any]:
        """The actions that the store has yet to show, the last action, and the last problem."""
        with self._lock:
            actions = self._of(overview.user_id)
            open_ = [each for each in actions if not (each.problem or _is_applied(each, overview))]
            patience_s = self._clock() - _PATIENCE_S
            coming = [each for each in open_ if each.sent_s is None or each.sent_s > patience_s]
            troubled = [each for each in open_ if each not in coming] or [
                each for each in actions if each.problem
            ]
            said = [event.data for each in coming for event in each.events]
            return {
                "pending": {key: each.label for each in coming for key in each.card_ids},
                "drawn": [dict(data) for data in said if isinstance(data, NamedTarget) and data.box],
                "busy": bool(coming),
                "last": self._news(actions[-1]) if actions else None,
                "trouble": self._news(troubled[-1]) if troubled else None,
            }

    def _news(self, action: Action) -> dict[str, Any]:
        is_held = action.way_back is None and action.sent_s is None
        return {
            "id": action.events[0].id,
            "label": action.label,
            "hold_s": self._hold_s if is_held else None,
            "is_final": action.way_back is None and not is_held,
            "problem": action.problem,
            "can_undo": action.can_undo and (is_held or action.way_back is not None),
        }

    def _of(self, user_id: str) -> list[Action]:
        return [action for action in self._actions if action.user_id == user_id]


def _is_applied(action: Action, overview: Overview) -> bool:
    return time_of(action.events[-1]) in overview.event_times_us
