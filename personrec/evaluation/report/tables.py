"""Results as tables of text, for the terminal and the page alike."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from personrec.evaluation.figures import Results

_BREAKDOWNS = {
    "viewpoint": "By viewpoint",
    "across_viewpoints": "Trained on one viewpoint, tested on another",
    "head_size": "By head height",
    "samples_per_person": "By training samples for each person",
}
_METHODS = (
    "h_rgb: the head's pixels. f, h, u, b, s: an SVM on the face, head, upper body, body or scene region. "
    "h_face: an SVM on the face cue. face_only: its nearest neighbour. naeil: all regions. naeil2: those "
    "and the face cue."
)
_MAX_COLUMNS = 5
_NAMING = ("precision", "recall", "right", "given", "probes")


class Table(NamedTuple):
    title: str
    note: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


def evaluation_tables(results: Results) -> Iterator[Table]:
    if verification := results.get("verification"):
        note = (
            f"{verification['pairs']} pairs in {verification['folds']} balanced folds, each judged at the "
            f"best threshold of the others; {verification['pairs_without_a_face']} lack a usable face. "
            f"Photos in several folds: {verification['duplicates']['shared']}. "
            + _duplicates(verification["duplicates"])
        )
        yield _table("Pair verification", note, verification["methods"])
    if results.get("open_world"):
        yield from _open_world(results["open_world"], results["target_precision"])
    if closed := results.get("closed_world"):
        note = "\n".join(
            f"{name}: {split['people']} people, folds of {split['folds'][0]} and {split['folds'][1]}"
            f"{_lambdas(split)}. {_duplicates(split['duplicates'])}"
            for name, split in closed.items()
        )
        methods = next(iter(closed.values()))["accuracy"]
        rows = {
            method: {name: each["accuracy"][method] for name, each in closed.items()} for method in methods
        }
        yield _table("Closed world: two-fold accuracy", note, rows)


def breakdown_tables(results: Results) -> Iterator[Table]:
    for name, title in _BREAKDOWNS.items():
        if slices := results.get("breakdowns", {}).get(name):
            yield _accuracies(title, "", slices)


def person_table(results: Results) -> Table | None:
    """The people whom we name worst come first."""
    if not (people := results.get("breakdowns", {}).get("per_person")):
        return None
    ranked = sorted(people.items(), key=lambda each: each[1]["accuracy"]["ours"])
    return _table(
        "By person", "", {name: {"sightings": each["sightings"], **each["accuracy"]} for name, each in ranked}
    )


def training_tables(results: Results) -> Iterator[Table]:
    if results["attributes"]:
        yield _accuracies(
            "Attributes", "Accuracy on people that the classifier has not seen.", results["attributes"]
        )
    rows = {
        f"{cue}, {recipe}, {scope.replace('_', ' ')}": figures
        for cue, recipes in results["cues"].items()
        for recipe, scopes in recipes.items()
        for scope, figures in scopes.items()
    }
    kept = ", ".join(f"{cue} ({recipe})" for cue, recipe in results["kept"].items()) or "none"
    yield _table("Projections", f"Mean average precision on people not trained on. Kept: {kept}.", rows)
    test = results["test"]
    note = (
        f"{test['people']} people that nothing was learnt from. "
        f"Change in recall: {_text(test['recall_gain'])}; in wrong names per sighting: "
        f"{_text(test['wrong_names_gain'])}. Verdict: {test['verdict']}."
    )
    yield _table(
        "The product, without and with the file", note, {name: test[name] for name in ("default", "tuned")}
    )


def _open_world(world: Results, target_precision: float) -> Iterator[Table]:
    methods = world["methods"]
    note = (
        f"{world['tags']} tags, {world['probes']} probes ({world['detected_probes']} found), "
        f"{world['strangers']} strangers{_lambdas(world)}. Ours is the product at a target precision of "
        f"{target_precision:g}; the others have the τ that reaches it on other people.\n{_METHODS}"
    )
    rows = {name: {key: each[key] for key in _NAMING} for name, each in methods.items()}
    rows |= {f"ours, {name.replace('_', ' ')}": each for name, each in world["controls"].items()}
    yield _table("Open world", note, rows)
    yield _table(
        "Open world, with the threshold chosen in hindsight",
        "Recall (R) at a precision (P), and recognition recall (RR) at false positives per image (FPPI).",
        {
            name: {f"R at P {key}": figure for key, figure in each["recall_at_precision"].items()}
            | {f"RR at FPPI {key}": figure for key, figure in each["recognition_recall_at_fppi"].items()}
            for name, each in methods.items()
        },
    )
    yield _table(
        "Effort",
        "Ours, once a simulated user has answered the review page's first questions.",
        {f"{count} answers": {key: each[key] for key in _NAMING} for count, each in world["effort"].items()},
    )
    groups = {f"group_{name}": figure for name, figure in world["groups"].items()}
    own = {"ours": {"calibration_error": world["calibration"]["error"], **groups}}
    yield _table("Calibration, and groups", "Groups are scored pairwise, in a library with no tags.", own)


def _accuracies(title: str, note: str, slices: Mapping[str, Results]) -> Table:
    """The longer of slices and methods runs down the page."""
    rows = {name: {"tests": each["tests"], **each["accuracy"]} for name, each in slices.items()}
    keys = next(iter(rows.values()))
    if len(keys) > _MAX_COLUMNS:
        rows = {key: {name: row[key] for name, row in rows.items()} for key in keys}
    return _table(title, note, rows)


def _table(title: str, note: str, rows: Mapping[str, Results]) -> Table:
    keys = dict.fromkeys(key for row in rows.values() for key in row)
    columns = ["", *(key.replace("_", " ") for key in keys)]
    return Table(
        title, note, columns, [[name, *(_text(row.get(key)) for key in keys)] for name, row in rows.items()]
    )


def _text(value: object) -> str:
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def _lambdas(results: Results) -> str:
    return "; λ = " + " and ".join(f"{value:g}" for value in results["lambda"]) if results["lambda"] else ""


def _duplicates(found: Results) -> str:
    return f"Photos with a copy in another fold: {found['exact']} exact, {found['near']} near."
