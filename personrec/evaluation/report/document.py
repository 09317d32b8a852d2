"""Results as JSON."""

import json

from personrec.evaluation.figures import Figure, Results


def to_json(results: Results) -> str:
    """A figure `x` becomes the number `x`, with `x_interval` beside it."""
    return json.dumps(_plain(results), indent=2, allow_nan=False) + "\n"


def _plain(value: object) -> object:
    if isinstance(value, list):
        return list(map(_plain, value))
    if not isinstance(value, dict):
        return value
    plain: Results = {}
    for key, each in value.items():
        if isinstance(each, Figure):
            plain |= {key: each.value, f"{key}_interval": [each.low, each.high]}
        else:
            plain[key] = _plain(each)
    return plain
