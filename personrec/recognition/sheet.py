"""The current answer for each instance, and the ways to find which answers rest on what."""

from collections.abc import Iterable, Iterator

from personrec.recognition.answers import Answer

NO_ANSWER = Answer()


class Sheet:
    """Keyed by instance id. Witnesses form trees whose roots are tags."""

    def __init__(self) -> None:
        self._answers: dict[str, Answer] = {}
        self.mentions: dict[str, set[str]] = {}
        """The instances for which each person is suggested or offered."""
        self.members: dict[str, set[str]] = {}
        self._witnessed: dict[str, set[str]] = {}

    def __getitem__(self, instance_id: str) -> Answer:
        return self._answers.get(instance_id, NO_ANSWER)

    def __setitem__(self, instance_id: str, answer: Answer) -> None:
        for index, key in self._filings(self._answers.pop(instance_id, NO_ANSWER)):
            index[key].remove(instance_id)
            if not index[key]:
                del index[key]
        if answer != NO_ANSWER:
            self._answers[instance_id] = answer
            for index, key in self._filings(answer):
                index.setdefault(key, set()).add(instance_id)

    def with_dependents(self, instance_ids: Iterable[str]) -> set[str]:
        """These instances, and all that have their name through them."""
        found = frontier = set(instance_ids)
        while frontier:
            frontier = {child for parent in frontier for child in self._witnessed.get(parent, ())} - found
            found |= frontier
        return found

    def _filings(self, answer: Answer) -> Iterator[tuple[dict[str, set[str]], str]]:
        for person_id in {answer.person_id, *dict(answer.alternatives)}:
            if person_id is not None:
                yield self.mentions, person_id
        if answer.group_id is not None:
            yield self.members, answer.group_id
        if answer.witness_id is not None:
            yield self._witnessed, answer.witness_id
