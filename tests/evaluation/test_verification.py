from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from personrec.errors import SetupError
from personrec.evaluation.evaluate import evaluate_pairs
from personrec.evaluation.protocols.verification import repaired, verify
from personrec.evaluation.sets.pair_files import Pair, PairList
from tests.evaluation.made_up import MadeUp
from tests.recognition.album import Seen


def matches(count, start=0):
    return [Pair(f"p{n}/1", f"p{n}/2", True) for n in range(start, start + count)]


def mismatches(count):
    return [Pair(f"p{n}/1", f"p{n + 1}/2", False) for n in range(count)]


def own_digests(pairs):
    return {file: file for pair in pairs for file in pair[:2]}


def test_the_flawed_protocol_inflates_accuracy_and_the_repair_takes_it_back():
    """As in BearID: five negatives to a positive, and photos against themselves, for a model worth 72%."""
    random = np.random.default_rng(0)
    against_itself = [Pair(f"p{n}/1", f"p{n}/1", True) for n in range(600)]
    listed = [*matches(600), *against_itself, *mismatches(6000)]
    score = {
        pair[:2]: 10 if pair.first == pair.second else random.normal(1.166 * pair.same) for pair in listed
    }

    def measure(pairs):
        return verify(np.array([score[pair[:2]] for pair in pairs]), pairs)

    flawed = measure([pair._replace(fold=place % 10) for place, pair in enumerate(listed)])
    pairs, dropped = repaired(listed, own_digests(listed))

    assert flawed["accuracy"].value == pytest.approx(0.92, abs=0.01)
    assert flawed["true_positive_rate"].value < 0.65
    assert measure(pairs)["accuracy"].value == pytest.approx(0.72, abs=0.03)
    assert dropped == {"self_paired": 600, "repeated": 0, "unbalanced": 5400}
    assert set(Counter((pair.fold, pair.same) for pair in pairs).values()) == {60}


def test_repeats_are_found_in_either_order_and_under_another_name():
    listed = [*matches(4), *mismatches(4), Pair("p0/2", "p0/1", True), Pair("p0/copy", "p0/2", True)]
    listed.append(Pair("p0/copy", "p0/1", True))

    pairs, dropped = repaired(listed, own_digests(listed) | {"p0/copy": "p0/1"})

    assert (len(pairs), dropped) == (8, {"self_paired": 1, "repeated": 2, "unbalanced": 0})


def test_given_folds_are_kept_and_each_is_balanced():
    listed = [pair._replace(fold=int(n > 2)) for n, pair in enumerate(matches(4))]
    listed += [pair._replace(fold=int(n > 1)) for n, pair in enumerate(mismatches(4))]

    pairs, _ = repaired(listed, own_digests(listed))

    assert Counter((pair.fold, pair.same) for pair in pairs) == {(0, 1): 2, (0, 0): 2, (1, 1): 1, (1, 0): 1}


def test_a_list_of_one_kind_is_refused():
    with pytest.raises(SetupError, match="a pair of one person and a pair of two"):
        repaired(matches(20), own_digests(matches(20)))


def test_a_fold_never_chooses_its_own_threshold():
    pairs = [Pair("a/1", "a/2", same, fold) for fold in (0, 1) for same in (True, False)]

    assert verify(np.array([2.0, 1.0, 12.0, 11.0]), pairs)["accuracy"].value == 0.5
    assert verify(np.array([2.0, 1.0, 2.1, np.nan]), pairs)["true_positive_rate"].value == 1


def test_pairs_are_scored_with_their_copies_reported_and_strictness_refuses():
    world, listed = MadeUp("face"), PairList(Path("made-up"), [*matches(20), *mismatches(19)])
    for file in own_digests(listed.pairs):
        world.add(file, Seen(file.partition("/")[0]))
    world.copies["p15/1"] = "p2/1"

    results = evaluate_pairs(listed, world, None, strict=False)["verification"]

    assert (results["accuracy"].value, results["pairs"], results["folds"]) == (1, 38, 10)
    assert results["duplicates"]["examples"] == {"exact": [["p15/1", "p2/1"]], "near": []}
    with pytest.raises(SetupError, match="1 pairs have no counterpart"):
        evaluate_pairs(listed, world, None, strict=True)
