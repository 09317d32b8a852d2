"""Why a name was suggested, in words."""

from collections.abc import Sequence

_SAME = {"face": "face", "head": "hair", "upper": "clothes", "body": "clothes", "scene": "place"}
_UNITS_S = {"year": 31_557_600, "month": 2_629_800, "day": 86_400, "hour": 3_600, "minute": 60}
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def reason(evidence: Sequence[str], witness_lead_s: float | None) -> str:
    """For example "Same clothes as in this photo, two minutes earlier"."""
    if "copy" in evidence:
        return "A copy of this photo"
    *first, last = list(dict.fromkeys(_SAME[cue] for cue in evidence if cue in _SAME)) or ["look"]
    what = f"{', '.join(first)} and {last}" if first else last
    when = "" if witness_lead_s is None else f", {_interval(witness_lead_s)}"
    company = ", and in familiar company" * ("company" in evidence)
    return f"Same {what} as in this photo{when}{company}"


def _interval(lead_s: float) -> str:
    if lead_s == 0:
        return "taken at the same time"
    side = "earlier" if lead_s > 0 else "later"
    for unit, length_s in _UNITS_S.items():
        if abs(lead_s) >= length_s:
            count = round(abs(lead_s) / length_s)
            number = _NUMBERS[count - 1] if count <= len(_NUMBERS) else count
            return f"{number} {unit}{'s' * (count > 1)} {side}"
    return f"moments {side}"
