from collections import Counter

import pytest
from PIL import Image

from personrec.errors import SetupError
from personrec.evaluation.sets.layouts import open_pairs, open_set
from personrec.evaluation.sets.pair_files import Pair
from personrec.evaluation.sets.pipa import read_split
from tests.evaluation.made_up import MadeUp


@pytest.mark.parametrize(
    ("name", "people", "folds"),
    [
        ("test_original", 581, [6443, 6443]),
        ("test_day", 199, [2484, 2485]),
        ("val_day", 65, [1076, 1076]),
        ("test_album", 581, None),
        ("test_time", 581, None),
        ("val_original", 366, None),
        ("val_album", 366, None),
        ("val_time", 366, None),
    ],
)
def test_pipas_split_files_have_the_papers_counts(shared_photos, name, people, folds):
    split = read_split(shared_photos / "pipa" / f"split_{name}.txt")

    sizes = Counter(fold for _, fold in split)
    assert len({head.identity for head, _ in split}) == people
    assert sizes.keys() == {0, 1}
    assert folds in (None, [sizes[0], sizes[1]])


def test_pipas_files_and_photos_become_a_test_set_with_its_validation_set(tmp_path):
    (tmp_path / "test").mkdir()
    for name in ("test/7_1.jpg", "test/8_2.jpg", "3.jpg"):
        Image.new("RGB", (200, 100)).save(tmp_path / name)
    (tmp_path / "split_test_original.txt").write_text(
        "7 1 -20 10 70 40 5 3 0\n8 2 0 0 20 20 5 3 1\n8 9 0 0 9 9 5 3 1\n"
    )
    (tmp_path / "split_test_day.txt").write_text("7 1 -20 10 70 40 5 3 1\r\n")
    (tmp_path / "split_val_original.txt").write_text("9 3 0 0 20 20 6 2 0\n")

    read = open_set(tmp_path, None, MadeUp())

    first, second = read.labels
    assert (first.file, first.person, first.xyxy, first.part) == (
        "test/7_1.jpg",
        "5",
        (0, 0.1, 0.25, 0.5),
        "head",
    )
    assert read.splits == {"day": {first: 1}, "original": {first: 0, second: 1}}
    assert read.albums == {"test/7_1.jpg": "7", "test/8_2.jpg": "8"}
    assert read.notes[0].startswith("1 of 3 heads were left out")
    assert [label.file for label in read.validation.labels] == ["3.jpg"]


def test_pipa_without_photos_says_so(shared_photos):
    with pytest.raises(SetupError, match="give --photos"):
        open_set(shared_photos / "pipa" / "split_val_day.txt", None, MadeUp())


@pytest.fixture
def pairs_of(tmp_path):
    for name in ("Ann_Lee/Ann_Lee_0001.jpg", "Ann_Lee/Ann_Lee_0002.jpg", "Bo/Bo_0012.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    def read(text):
        (tmp_path / "pairs.txt").write_bytes(text.encode())
        return open_pairs(tmp_path, None)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1\nAnn_Lee\t1\t2\nAnn_Lee\t1\tBo\t12\n",
        "\ufeff1\r\n\r\nAnn_Lee  1 2 \r\nAnn_Lee 0001 Bo 12",
        'name,imagenum1,imagenum2,\n"Ann_Lee",1,2,\nAnn_Lee,1,Bo,12\n,,,\n',
    ],
)
def test_a_pair_file_reads_the_same_however_it_was_saved(pairs_of, text):
    first = "Ann_Lee/Ann_Lee_0001.jpg"

    read = pairs_of(text)

    assert read.pairs == [Pair(first, "Ann_Lee/Ann_Lee_0002.jpg", True), Pair(first, "Bo/Bo_0012.png", False)]
    assert not read.notes


def test_the_first_line_gives_the_folds_only_if_it_is_true(pairs_of):
    body = "Ann_Lee\t1\t2\nAnn_Lee\t1\tBo\t12\n" * 2

    assert [pair.fold for pair in pairs_of(f"2\t1\n{body}").pairs] == [0, 0, 1, 1]
    assert pairs_of(f"10\t300\n{body}").notes[0].startswith("4 pairs follow a line that announces 6000")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1\nBo\t12\t3\n", r"Line 2 .* needs .*Bo_0003\.jpg"),
        ("1\nBo\t12\tAnn_Lee\n", "Line 2 .* neither"),
        ("", "no pairs"),
    ],
)
def test_a_bad_pair_file_names_the_line_and_the_cause(pairs_of, text, cause):
    with pytest.raises(SetupError, match=cause):
        pairs_of(text)
