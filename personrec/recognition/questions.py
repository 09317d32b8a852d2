"""Which guesses are most worth asking the user about."""

from collections import Counter
from collections.abc import Mapping

from personrec.recognition.answers import Answer

LEAST_CHANCE_TO_ASK = 0.2


def guess(answer: Answer) -> tuple[str, float] | None:
    """The name to ask about, with its probability: the suggestion, or else a likely alternative."""
    if answer.person_id:
        return answer.person_id, answer.confidence or 0
    return next((offer for offer in answer.alternatives[:1] if offer[1] >= LEAST_CHANCE_TO_ASK), None)


def questions(answers: Mapping[str, Answer]) -> list[str]:
    """Instance ids by their doubt, times the number of instances that an answer would bear on."""
    followers = Counter(answer.witness_id for answer in answers.values())
    fellows = Counter(answer.group_id or key for key, answer in answers.items())
    worth = {
        key: min(offer[1], 1 - offer[1]) * (fellows[answer.group_id or key] + followers[key])
        for key, answer in answers.items()
        if (offer := guess(answer))
    }
    firsts: dict[str, str] = {}  # One question is enough for a whole group.
    for key in sorted(worth, key=lambda key: -worth[key]):
        firsts.setdefault(answers[key].group_id or key, key)
    return list(firsts.values())
