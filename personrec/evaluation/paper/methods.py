"""Each cue alone, naeil, and naeil2 with its search for λ."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from personrec.arrays import Floats, unit
from personrec.evaluation.figures import Mask, Names, Numbers, deal
from personrec.evaluation.paper.classifiers import Method, Rows, commonest, in_span, nearest_neighbour, svm
from personrec.evaluation.product import Guesses
from personrec.evaluation.study import Study

LAMBDAS = np.linspace(0, 3, 61)
USUAL_LAMBDA = 1.5
MAX_VALIDATION_PEOPLE = 40
MAX_VALIDATION_SIGHTINGS = 20
"""For each person. The search fits 61 classifiers a fold, so its size is capped."""

Round = tuple[Rows, Rows]
"""Rows to train on, and rows to test on."""


class Paper:
    def __init__(self, study: Study) -> None:
        self.people = study.people
        regions, own = study.fixed_regions.cues, study.instances.cues
        self._rgb = regions["h_rgb"].astype(np.float32)
        self._face = unit(own["face"]) if "face" in own else None
        self._cues: dict[str, Floats] = {}
        if "body" in regions:
            body = regions["body"]
            named = {"f": regions["f"], "h": regions["head"], "u": body[:, : body.shape[1] // 2], "b": body}
            named["s"] = regions["scene"]
            for name, projection in (study.tuning.projections if study.tuning else {}).items():
                if name in regions:
                    named[f"{name[0]}_tuned"] = projection(regions[name])
            self._cues = {name: unit(vectors) for name, vectors in named.items()}
            self._naeil = np.hstack(list(self._cues.values()))

    def methods(self, lambdas: Numbers | None) -> dict[str, Method]:
        """Those that the cue set allows. `lambdas` has the λ that each row is tested with."""
        people = self.people
        methods = {"chance": commonest(people), "h_rgb": nearest_neighbour(self._rgb, people)}
        methods |= {name: svm(vectors, people) for name, vectors in self._cues.items()}
        if self._face is not None:
            methods |= {"h_face": svm(self._face, people), "face_only": nearest_neighbour(self._face, people)}
        if self._cues:
            methods["naeil"] = svm(self._naeil, people)
        if lambdas is not None:
            methods["naeil2"] = lambda train, test: self._naeil2(lambdas, train, test)
        return methods

    def lambdas(self, rounds: Sequence[Round], elsewhere: float | None = None) -> Numbers | None:
        """Unless it was found `elsewhere`, each half of the people gets the λ that is best for the other."""
        if self._face is None or not self._cues:
            return None
        if elsewhere is not None:
            return np.full(len(self.people), elsewhere)
        halves = deal(self.people, 2)
        return np.array([self.search(rounds, halves != half) for half in (0, 1)])[halves]

    def search(self, rounds: Sequence[Round], among: Mask) -> float:
        """The λ with the best closed-world accuracy on these rows; of equals, the nearest to the usual."""
        right = np.zeros(len(LAMBDAS))
        for train, test in rounds:
            people = np.unique(self.people[train[among[train]]])[:MAX_VALIDATION_PEOPLE]
            train, test = (_capped(rows, self.people, people) for rows in (train, test))
            if len(people) > 1 and len(test):
                guess = self._with_lambda(train, test)
                right += [(guess(value).names == self.people[test]).sum() for value in LAMBDAS]
        best = LAMBDAS[right == right.max()]
        return round(float(best[np.abs(best - USUAL_LAMBDA).argmin()]), 2)

    def _naeil2(self, lambdas: Numbers, train: Rows, test: Rows) -> Guesses:
        guess = self._with_lambda(train, test)
        values, which = np.unique(lambdas[test], return_inverse=True)
        names, scores = zip(*map(guess, values), strict=True)
        rows = np.arange(len(test))
        return Guesses(np.stack(names)[which, rows], np.stack(scores)[which, rows])

    def _with_lambda(self, train: Rows, test: Rows) -> Callable[[float], Guesses]:
        assert self._face is not None
        rows = np.concatenate([train, test])
        naeil = np.vstack(in_span(unit(self._naeil[train]), unit(self._naeil[test])))
        face, places = self._face[rows], np.split(np.arange(len(rows)), [len(train)])
        return lambda value: svm(np.hstack([naeil, np.float32(value) * face]), self.people[rows])(*places)


def compared(methods: Mapping[str, Method]) -> dict[str, Method]:
    """The few that the costly breakdowns set side by side."""
    wanted = ("face_only", "naeil2" if "naeil2" in methods else "naeil", "ours")
    return {name: methods[name] for name in wanted if name in methods}


def _capped(rows: Rows, people: Names, chosen: Names) -> Rows:
    kept = [rows[people[rows] == person][:MAX_VALIDATION_SIGHTINGS] for person in chosen]
    return np.concatenate([rows[:0], *kept])
