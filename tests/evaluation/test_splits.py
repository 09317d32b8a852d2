import numpy as np

from personrec.evaluation.protocols.splits import UNUSED, make_splits

DAY_S = 86_400.0


def splits_for(times_s, albums=None):
    return make_splits(np.full(len(times_s), "a"), np.array(times_s), np.array(albums or [""] * len(times_s)))


def test_original_halves_each_person_and_leaves_out_those_seen_once():
    people = np.array(list("aaaabbbc"))

    folds = make_splits(people, np.full(8, np.nan), np.full(8, ""))["original"]

    assert sorted(folds[:4]) == [0, 0, 1, 1]
    assert sorted(folds[4:]) == [UNUSED, 0, 1, 1]


def test_time_sets_the_oldest_against_the_newest():
    assert splits_for([4, np.nan, 1, 3, 2])["time"].tolist() == [1, UNUSED, 0, 1, 0]


def test_no_album_is_in_both_folds():
    assert splits_for([np.nan] * 7, [*"xxxyzz", ""])["album"].tolist() == [0, 0, 0, 1, 1, 1, UNUSED]
    assert set(splits_for([np.nan] * 3, list("xxx"))["album"]) == {UNUSED}


def test_day_cuts_at_a_change_of_day_into_equal_folds():
    folds = splits_for([*range(9), *(DAY_S + second for second in range(5))])["day"]

    assert sorted(folds[:9]) == [UNUSED] * 4 + [0] * 5
    assert folds[9:].tolist() == [1] * 5


def test_day_drops_a_person_with_four_in_a_fold_or_only_a_party_past_midnight():
    assert set(splits_for([*range(9), *(DAY_S + second for second in range(4))])["day"]) == {UNUSED}
    assert set(splits_for([DAY_S + 600.0 * step for step in range(-6, 6)])["day"]) == {UNUSED}
