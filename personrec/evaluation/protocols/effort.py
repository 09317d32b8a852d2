"""What a user gains by answering the review page's questions, in the order that it asks them."""

from dataclasses import replace

from personrec.evaluation.figures import Names, Results
from personrec.evaluation.protocols.outcomes import Outcomes
from personrec.evaluation.trials import Trial
from personrec.models.calibration import Calibration
from personrec.recognition.features import Feedback
from personrec.recognition.questions import guess, questions

ANSWERS = (0, 5, 20, 50)


def effort(trial: Trial, people: Names, calibration: Calibration | None, target_precision: float) -> Results:
    """Precision and recall after so many answers. A yes is a tag and counts as right; a no is a rejection.

    The library settles after each answer. Questions about people with no label are passed over.
    """
    truth, results = trial.truth, {}
    predictions = trial.predictions(calibration, target_precision)
    for count in range(ANSWERS[-1] + 1):
        if count in ANSWERS:
            results[str(count)] = Outcomes.of(trial.labels, people, trial.records(predictions)).naming()
        by_id = {
            f"{file}#{row}": prediction
            for file, each in predictions.items()
            for row, prediction in enumerate(each)
        }
        asked = next((key for key in questions(by_id) if key in truth), None)
        if count < ANSWERS[-1] and asked and (offer := guess(by_id[asked])):
            rejected = trial.said.get(asked, Feedback()).rejected | {offer[0]}
            said = Feedback(offer[0]) if offer[0] == truth[asked].person else Feedback(rejected=rejected)
            trial = replace(trial, said={**trial.said, asked: said})
            predictions = trial.predictions(calibration, target_precision)
    return results
