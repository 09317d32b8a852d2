"""Any JSON, through rules whose values are JMESPath expressions."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

import jmespath
from jmespath.exceptions import JMESPathError

from personrec.contract.events import Event
from personrec.errors import Failure, InputError, SetupError
from personrec_services.bridge.drafts import Draft

_SKIP = "skip"
_COMMON_KEYS = ("type", "when", "each", "id", "time")
_DATA_FIELDS: dict[str, dict[str, Any]] = {
    event_type: kind.model_fields["data"].annotation.model_fields
    for kind in get_args(Event)
    for event_type in get_args(kind.model_fields["type"].annotation)
} | {_SKIP: {}}


class _Rule:
    def __init__(self, number: int, table: Mapping[str, str]) -> None:
        self._name = f"Mapping rule {number}"
        self._type = table.get("type", "")
        if self._type not in _DATA_FIELDS:
            raise SetupError(f"{self._name} needs a type, one of: {', '.join(_DATA_FIELDS)}.")
        self._fields = _DATA_FIELDS[self._type]
        known = (*_COMMON_KEYS, *self._fields)
        if unknown := [name for name in table if name not in known]:
            raise SetupError(f"{self._name} has the key {unknown[0]!r}; it may have: {', '.join(known)}.")
        needed = [name for name, field in self._fields.items() if field.is_required()]
        if missing := [name for name in needed if name not in table]:
            raise SetupError(f"{self._name} needs {', '.join(missing)}.")
        self._expressions = {
            name: self._compiled(name, text) for name, text in table.items() if name != "type"
        }

    def drafts(self, message: Mapping[str, Any]) -> list[Draft | Failure] | None:
        """None if the rule does not apply."""
        try:
            if "when" in self._expressions and not self._value("when", message):
                return None
            items = (self._value("each", message) or []) if "each" in self._expressions else [None]
        except InputError as error:
            return [error.failure]
        if not isinstance(items, list):
            return [Failure("mapping_failed", f"{self._name}'s each does not give an array.")]
        return [] if self._type == _SKIP else [self._draft({**message, "_item": item}) for item in items]

    def _draft(self, message: Mapping[str, Any]) -> Draft | Failure:
        try:
            data = {name: self._value(name, message) for name in self._fields}
            return Draft(self._type, data, self._value("id", message), self._value("time", message))
        except InputError as error:
            return error.failure

    def _value(self, name: str, message: Mapping[str, Any]) -> Any:
        try:
            return self._expressions[name].search(message) if name in self._expressions else None
        except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
            # Its text is left out, because it quotes the values.
            sentence = f"{self._name}'s {name} cannot be worked out ({type(error).__name__})."
            raise InputError("mapping_failed", sentence) from None

    def _compiled(self, name: str, text: str) -> Any:
        try:
            return jmespath.compile(text)
        except JMESPathError:
            raise SetupError(
                f"{self._name}'s {name} is not a JMESPath expression; a constant goes in single quotes."
            ) from None


class FieldMapping:
    """Every rule that applies makes its events, in the order of the rules."""

    def __init__(self, tables: Sequence[Mapping[str, str]]) -> None:
        self._rules = [_Rule(number, table) for number, table in enumerate(tables, start=1)]

    def drafts(self, document: Any, key: str | None, headers: Mapping[str, str]) -> list[Draft | Failure]:
        fields = document if isinstance(document, dict) else {}
        message = {**fields, "_value": document, "_key": key, "_headers": dict(headers)}
        applied = [drafts for rule in self._rules if (drafts := rule.drafts(message)) is not None]
        if not applied:
            raise InputError("unmapped", "No mapping rule applies; add one, if only of the type skip.")
        return [draft for drafts in applied for draft in drafts]
