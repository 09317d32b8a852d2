"""Which guesses are most worth asking the user about."""

from collections import Counter
from collections.abc import Mapping

from personrec.recognition.predictions import Prediction

LEAST_CHANCE_TO_ASK = 0.2


def guess(prediction: Prediction) -> tuple[str, float] | None:
    """The name to ask about, with its probability: the suggestion, or else a likely alternative."""
    if prediction.person_id:
        return prediction.person_id, prediction.confidence or 0
    return next((offer for offer in prediction.alternatives[:1] if offer[1] >= LEAST_CHANCE_TO_ASK), None)


def questions(predictions: Mapping[str, Prediction]) -> list[str]:
    """Instance ids by their doubt, times the number of instances that an answer would bear on."""
    followers = Counter(prediction.witness_id for prediction in predictions.values())
    fellows = Counter(prediction.group_id or key for key, prediction in predictions.items())
    worth = {
        key: min(offer[1], 1 - offer[1]) * (fellows[prediction.group_id or key] + followers[key])
        for key, prediction in predictions.items()
        if (offer := guess(prediction))
    }
    firsts: dict[str, str] = {}  # One question is enough for a whole group.
    for key in sorted(worth, key=lambda key: -worth[key]):
        firsts.setdefault(predictions[key].group_id or key, key)
    return list(firsts.values())
