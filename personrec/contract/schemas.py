"""JSON Schemas and an AsyncAPI document, from the types: `python -m personrec.contract.schemas schemas`."""

import json
import sys
from pathlib import Path
from typing import Any

from personrec.contract.parsing import EVENT
from personrec.contract.records import DeadLetter, Receipt, RecordEvent

_CHANNELS = {
    "events": ("event", "receive", "Keyed by user_id. Structured or binary mode."),
    "suggestions": ("photo-people", "send", "Keyed by the JSON array [user_id, photo_id]. Read committed."),
    "receipts": ("receipt", "send", "Keyed by user_id."),
    "dead-letters": ("dead-letter", "send", "Messages that could not be used."),
}


def _asyncapi() -> dict[str, Any]:
    channels, operations = {}, {}
    for channel, (message, action, description) in _CHANNELS.items():
        payload = {
            "schemaFormat": "application/schema+json;version=draft-07",
            "schema": {"$ref": f"./{message}.json"},
        }
        channels[channel] = {
            "address": f"personrec.{channel}",
            "description": description,
            "messages": {message: {"payload": payload}},
        }
        operations[f"{action}-{channel}"] = {"action": action, "channel": {"$ref": f"#/channels/{channel}"}}
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "personrec", "version": "1"},
        "defaultContentType": "application/json",
        "channels": channels,
        "operations": operations,
    }


def documents() -> dict[str, str]:
    """Each file name in `schemas/`, with its text."""
    event = EVENT.json_schema()
    del event["discriminator"]  # OpenAPI's form of this keyword is not AsyncAPI's.
    schemas = {
        "event": event,
        "photo-people": RecordEvent.model_json_schema(mode="serialization"),
        "receipt": Receipt.model_json_schema(mode="serialization"),
        "dead-letter": DeadLetter.model_json_schema(mode="serialization"),
        "asyncapi": _asyncapi(),
    }
    return {f"{name}.json": json.dumps(schema, indent=2) + "\n" for name, schema in schemas.items()}


if __name__ == "__main__":
    for file_name, text in documents().items():
        Path(sys.argv[1], file_name).write_text(text, encoding="utf-8")
