"""Classification metrics and their 95% confidence intervals."""

from collections.abc import Callable

import numpy as np

Z95 = 1.959964  # the 97.5th percentile of the standard normal distribution
RESAMPLE_COUNT = 2000


def confusion_matrix(
    labels: np.ndarray, predictions: np.ndarray, num_classes: int = 7
) -> np.ndarray:
    """Counts, with one row per true class and one column per predicted class."""
    if np.shape(labels) != np.shape(predictions):
        raise ValueError(f"labels are {np.shape(labels)}, predictions {np.shape(predictions)}.")
    cells = np.ravel_multi_index((labels, predictions), (num_classes, num_classes))
    return np.bincount(cells, minlength=num_classes**2).reshape(num_classes, num_classes)


def compute_accuracy(matrix: np.ndarray) -> float:
    """The fraction of all faces that are classified correctly."""
    return float(np.trace(matrix) / matrix.sum())


def compute_recalls(matrix: np.ndarray) -> np.ndarray:
    """The fraction of each class that is classified correctly; NaN for a class with no faces."""
    class_counts = matrix.sum(axis=1)
    return np.diag(matrix) / np.where(class_counts > 0, class_counts, np.nan)


def compute_balanced_accuracy(matrix: np.ndarray) -> float:
    """The mean recall over the classes present: the paper's "recognition rate" (Eq. 7)."""
    return float(np.nanmean(compute_recalls(matrix)))


def wilson_interval(correct_count: float, count: int) -> tuple[float, float]:
    """The confidence interval of a proportion of independent trials, valid near 0 and 1 too."""
    proportion, correction = correct_count / count, Z95**2 / count
    margin = Z95 * np.sqrt((proportion * (1 - proportion) + correction / 4) / count)
    low, high = (proportion + correction / 2 + np.array([-margin, margin])) / (1 + correction)
    return max(float(low), 0.0), min(float(high), 1.0)


def bootstrap_interval(
    labels: np.ndarray,
    predictions: np.ndarray,
    metric: Callable[[np.ndarray], float] = compute_accuracy,
    people: np.ndarray | None = None,
) -> tuple[float, float]:
    """The percentile bootstrap interval of `metric`, a function of the confusion matrix.

    One person's faces are correlated, so whole `people` are resampled if they are given. If all
    resamples score the same, as at 100%, the result is Wilson's interval over those units.
    """
    rng = np.random.default_rng(0)
    num_classes = max(7, np.max(labels) + 1, np.max(predictions) + 1)
    if people is None:
        unit_count, counts = len(labels), confusion_matrix(labels, predictions, num_classes).ravel()
        resamples = rng.multinomial(unit_count, counts / unit_count, RESAMPLE_COUNT)
    else:
        masks = (people == person for person in np.unique(people))
        matrices = [confusion_matrix(labels[m], predictions[m], num_classes).ravel() for m in masks]
        unit_count = len(matrices)
        weights = rng.multinomial(unit_count, np.full(unit_count, 1 / unit_count), RESAMPLE_COUNT)
        resamples = weights @ np.stack(matrices)
    scores = [metric(matrix) for matrix in resamples.reshape(-1, num_classes, num_classes)]
    low, high = map(float, np.percentile(scores, [2.5, 97.5]))
    return (low, high) if high - low > 1e-9 else wilson_interval(low * unit_count, unit_count)


def summarize_predictions(
    labels: np.ndarray,
    predictions: np.ndarray,
    people: np.ndarray | None = None,
    num_classes: int = 7,
) -> dict:
    """Accuracy and balanced accuracy ("mean_recall") with intervals, and the matrix, for JSON.

    The intervals are None for one person or one face.
    """
    if len(labels) == 0:
        raise ValueError("There are no faces to score.")
    matrix = confusion_matrix(labels, predictions, num_classes)
    unit_count = len(labels if people is None else np.unique(people))
    summary: dict = {"faces": len(labels), "people": None if people is None else unit_count}
    for key, metric in (("accuracy", compute_accuracy), ("mean_recall", compute_balanced_accuracy)):
        interval = list(bootstrap_interval(labels, predictions, metric, people))
        summary |= {key: metric(matrix), f"{key}_interval": interval if unit_count > 1 else None}
    return summary | {"matrix": matrix.tolist()}
