"""Checks for lesson 05's exercises."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import stats

from fercourse.exercises import exercise, is_close, require, require_number
from fercourse.lesson05 import reference
from ferlib.data import FaceSet, split
from ferlib.report import metrics
from ferlib.report.paired import compute_paired_difference


def _sample_predictions() -> tuple[np.ndarray, np.ndarray]:
    """Imbalanced labels, and predictions whose confusion matrix is not symmetric."""
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(7), [20, 4, 15, 60, 25, 12, 30])
    is_correct = rng.random(len(labels)) < 0.6
    return labels, np.where(is_correct, labels, rng.integers(3, 7, len(labels)))


@exercise(metrics.confusion_matrix)
def confusion_matrix(answer: Callable) -> str:
    with_absent_classes = np.array([0, 0, 0, 1]), np.array([0, 0, 2, 1])
    for labels, predictions in (_sample_predictions(), with_absent_classes):
        matrix = answer(labels.copy(), predictions.copy())
        expected = metrics.confusion_matrix(labels, predictions)
        require(
            isinstance(matrix, np.ndarray) and matrix.shape == (7, 7),
            "return a NumPy array of shape (7, 7), even if some classes do not occur.",
        )
        if not np.array_equal(matrix, expected):
            require(
                not np.array_equal(matrix, expected.T),
                "the matrix is transposed: each row is a true class.",
            )
            require(
                not np.array_equal(matrix, expected > 0),
                "no count is above 1. With arrays as indices, `+=` counts a repeated pair only "
                "once. Use a loop, or `np.add.at`.",
            )
        require(
            np.array_equal(matrix, expected),
            "each face must add 1 at `[its label, its prediction]`.",
        )
    return "your matrix equals ferlib's."


@exercise(metrics.compute_balanced_accuracy)
def balanced_accuracy(answer: Callable) -> str:
    matrix = metrics.confusion_matrix(*_sample_predictions())
    value = require_number(answer(matrix.copy()))
    expected = metrics.compute_balanced_accuracy(matrix)
    mistakes = {
        "that is accuracy. Score each row separately, then average.": (
            metrics.compute_accuracy(matrix)
        ),
        "you divided by the column sums, which gives precision. Use the row sums.": (
            metrics.compute_balanced_accuracy(matrix.T)
        ),
        "return a fraction from 0 to 1, not a percentage.": 100 * expected,
    }
    for message, wrong_value in mistakes.items():
        require(not is_close(value, wrong_value), message)
    require(is_close(value, expected), f"expected {expected:.3f}, but got {value:.3f}.")
    matrix[1] = 0
    with np.errstate(invalid="ignore"):
        require(
            is_close(answer(matrix.copy()), metrics.compute_balanced_accuracy(matrix)),
            "a class with no faces has no recall. Leave its row out of the mean.",
        )
    matrix[1, 0] = 4
    require(
        is_close(answer(matrix.copy()), metrics.compute_balanced_accuracy(matrix)),
        "a class that has faces but no correct prediction has a recall of 0. Keep it in the mean.",
    )
    return "your result equals ferlib's, also when a class is absent."


@exercise(reference.resample_people)
def resample_people(answer: Callable) -> str:
    rng = np.random.default_rng(0)
    people = rng.permutation(np.repeat([130, 138, 141, 150, 151, 170], [2, 3, 4, 40, 3, 4]))
    resamples = []
    for _ in range(30):
        result = answer(people.copy(), rng)
        require(
            not isinstance(result, list) or all(np.ndim(each) == 0 for each in result),
            "that is one array per person. Join them with `np.concatenate`.",
        )
        indices = np.asarray(result)
        require(
            indices.ndim == 1
            and indices.dtype.kind in "iu"
            and np.isin(indices, range(len(people))).all(),
            "return one flat array of indices into `people`, not the people themselves.",
        )
        face_counts = np.bincount(indices, minlength=len(people))
        person_counts = [np.unique(face_counts[people == person]) for person in np.unique(people)]
        require(
            all(len(counts) == 1 for counts in person_counts),
            "that resamples single faces. Include all the faces of each person who is drawn.",
        )
        resamples.append(np.concatenate(person_counts))
        require(
            resamples[-1].sum() == len(person_counts),
            "draw as many people as there are. A person who is drawn twice must count twice.",
        )
    require(
        len(np.unique(resamples, axis=0)) > 1,
        "every resample is the same. Draw with replacement, using `rng`.",
    )
    require(
        np.mean(resamples, axis=0).max() < 2.5,
        "people with many faces are drawn too often. Draw from `np.unique(people)`.",
    )
    first, second = (answer(people.copy(), np.random.default_rng(1)) for _ in range(2))
    require(np.array_equal(first, second), "draw with `rng`, so that a seed fixes the result.")
    return "you draw whole people, with replacement."


@exercise(reference.compute_paired_interval)
def paired_interval(answer: Callable) -> str:
    first, second = np.array([0.9, 0.5, 0.7, 0.4, 0.8]), np.array([0.8, 0.5, 0.5, 0.45, 0.6])
    result = answer(first.copy(), second.copy())
    require(
        isinstance(result, tuple | list) and len(result) == 2, "return a pair: `mean, half_width`."
    )
    mean, half_width = (require_number(value, "each result") for value in result)
    expected_mean, expected_half_width = reference.compute_paired_interval(first, second)
    require(is_close(mean, expected_mean), "the first result must be the mean of `first - second`.")
    mistakes = {
        "use `std(ddof=1)`, which divides by n - 1.": expected_half_width * np.sqrt(4 / 5),
        "1.96 is too small for a few units. Use the t distribution.": (
            compute_paired_difference(first, second)[1]
        ),
        "divide the standard deviation by the square root of n.": expected_half_width * np.sqrt(5),
        "divide by the square root of n, not by n.": expected_half_width / np.sqrt(5),
        "the quantile 0.95 gives a 90% interval. Use 0.975, which leaves 2.5% on each side.": (
            expected_half_width * stats.t.ppf(0.95, 4) / stats.t.ppf(0.975, 4)
        ),
    }
    for message, wrong_value in mistakes.items():
        require(not is_close(half_width, wrong_value, 1e-4), message)
    require(
        is_close(half_width, expected_half_width),
        f"expected the half-width {expected_half_width:.3f}, but got {half_width:.3f}. Take the "
        "standard deviation of the differences, and use n - 1 degrees of freedom.",
    )
    return "your interval equals ferlib's."


@exercise(reference.prepare_data)
def prepare_data(answer: Callable) -> str:
    rng = np.random.default_rng(0)
    images, indices = rng.integers(256, size=(70, 8, 8), dtype=np.uint8), np.arange(70)
    noise = FaceSet("noise", images, indices % 7, sources=indices.astype(str))
    for faces in (noise, replace(noise, people=indices // 7)):
        result, parts = answer(faces), split(faces)
        require(
            isinstance(result, tuple | list) and [type(part) for part in result] == [FaceSet] * 2,
            "return two `FaceSet`s: the training faces and the test faces.",
        )
        train, test = result
        require(
            not set(train.sources) & set(test.sources),
            "copies of one face are in both sets. Split first, then augment.",
        )
        require(
            faces.people is None or not set(train.people) & set(test.people),
            "one person is in both sets. `split` keeps each person in one part.",
        )
        train_sources, test_sources = set(train.sources), set(test.sources)
        require(
            test_sources != set(parts.val.columns()["sources"]),
            "that is the validation part. Return the test part, `.test`.",
        )
        require(
            test_sources == set(parts.test.columns()["sources"]),
            "the test faces must be the `.test` part of `split(faces)`.",
        )
        require(
            np.array_equal(test.images, parts.test.images),
            "leave the test faces unchanged: augmented copies add no evidence.",
        )
        require(
            train_sources == set(parts.train.columns()["sources"]),
            "the training faces must come from the `.train` part of `split(faces)`.",
        )
        require(len(train) == 10 * len(parts.train), "augment the training faces tenfold.")
    return "the training set is ten times larger, and shares no face with the test set."
