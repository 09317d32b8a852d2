"""Other libraries made from a labelled one, so that a fit holds for more than the set as it was given."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from personrec.evaluation.trials import Trial
from personrec.recognition.occasions import OCCASION_S
from personrec.vision.instances import STRIPES, Instances

ALBUM_GAP_S = 60.0
_IN_A_ROW_SHARE = 0.4


def retagged(trial: Trial, random: Generator, most: int = 3) -> Trial:
    """Two thirds of the recurring people get from one to `most` tags, in random photos or in a row."""
    sightings = defaultdict(list)
    for label in sorted(trial.labels, key=lambda label: label.file):
        sightings[label.person].append(label)
    labels = []
    for seen in sightings.values():
        is_known = len(seen) > 1 and random.random() < 2 / 3
        count = min(int(random.integers(most)) + 1, len(seen) // 2) * is_known
        tags = random.choice(len(seen), count, replace=False)
        if random.random() < _IN_A_ROW_SHARE:
            tags = random.choice([0, len(seen) - count]) + np.arange(count)
        labels += [
            replace(label, role="tag" if place in tags else "probe" if is_known else "stranger")
            for place, label in enumerate(seen)
        ]
    return replace(trial, labels=labels, said={})


def shuffled(trial: Trial, random: Generator) -> Trial:
    """The photos in any order and a minute apart, so that video does not pass for an album."""
    return trial.spaced(ALBUM_GAP_S, random.permutation(sorted(trial.photos)).tolist())


def occasions_of(trial: Trial) -> Iterator[Trial]:
    """Each run of three or more photos with no long gap."""
    files = sorted(trial.times_s, key=trial.times_s.__getitem__)
    gaps_s = np.diff([trial.times_s[file] for file in files])
    for run in np.split(np.array(files), np.flatnonzero(gaps_s > OCCASION_S) + 1):
        if len(run) > 2:
            yield of_photos(trial, run.tolist())


def of_photos(trial: Trial, files: Collection[str]) -> Trial:
    photos = {file: trial.photos[file] for file in files}
    times_s = {file: trial.times_s[file] for file in files if file in trial.times_s}
    return Trial([label for label in trial.labels if label.file in photos], photos, times_s)


def few_photos(trial: Trial, random: Generator, count: int) -> Trial:
    return of_photos(trial, random.permutation(sorted(trial.photos))[:count].tolist())


def few_people(trial: Trial, random: Generator, count: int, alone: bool = False) -> Trial:
    """Only some people, and nobody else. If `alone`, each sighting is a photo of its own."""
    people = set(random.permutation(sorted({label.person for label in trial.labels}))[:count])
    parts: defaultdict[str, list[Instances]] = defaultdict(list)
    labels, times_s = [], {}
    for instance_id, label in trial.truth.items():
        if label.person in people:
            row, file = int(instance_id.rpartition("#")[2]), instance_id if alone else label.file
            parts[file].append(trial.photos[label.file].take([row]))
            labels.append(replace(label, file=file))
            if label.file in trial.times_s:
                times_s[file] = trial.times_s[label.file] + alone * row * ALBUM_GAP_S / 10
    return Trial(labels, {file: Instances.join(each) for file, each in parts.items()}, times_s)


def cut_short(trial: Trial, random: Generator, share: float) -> Trial:
    """In that share of the photos, the body cue ends at about the waist."""
    photos = dict(trial.photos)
    for file, instances in trial.photos.items():
        if random.random() < share and len(instances):
            stripes = instances.cues["body"].reshape(len(instances), STRIPES, -1).copy()
            stripes[:, random.integers(3, 7) :] = 0
            photos[file] = replace(
                instances, cues={**instances.cues, "body": stripes.reshape(len(instances), -1)}
            )
    return replace(trial, photos=photos)
