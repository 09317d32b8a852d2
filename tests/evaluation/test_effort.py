import numpy as np

from personrec.evaluation.protocols.effort import effort
from personrec.evaluation.trials import Trial
from tests.evaluation.made_up import MadeUp
from tests.recognition.album import Seen


def test_answers_take_a_look_alikes_wrong_names_away_and_keep_the_right_ones():
    made, labels = MadeUp("face"), []
    for person, roles in (("anna", ["tag", *["probe"] * 4]), ("sister", ["stranger"] * 3)):
        for number, role in enumerate(roles):
            made.add(file := f"{person} {number}", Seen({"family": 1, person: 0.5}))
            labels.append(made.label(file, person, role))

    curve = effort(Trial.of(labels, made.photos), np.array([each.person for each in labels]), None, 0.98)

    assert list(curve) == ["0", "5", "20", "50"]
    assert [(curve[count]["right"], curve[count]["given"]) for count in ("0", "20")] == [(4, 7), (4, 4)]
