from benchmarks.accuracy import people_found, verification


def test_nine_in_ten_tall_people_are_found(extractor, shared_photos):
    found = people_found(extractor, shared_photos / "everyday")
    assert found.recall >= 0.9
    assert found.false_alarms <= 0.1


def test_lfw_development_pairs(face_extractor, shared_photos):
    assert verification(face_extractor, shared_photos / "lfw-pairs").accuracy >= 0.99
