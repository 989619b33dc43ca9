import numpy as np
import pytest

from fercourse import load_result, papers
from fercourse.lesson05 import figures
from ferlib import EXPRESSIONS

CLEAN_SPLIT = "augment_offline(parts.train, 10), parts.test"
WRONG_ANSWERS = {
    "confusion_matrix": [
        ("[true, predicted]", "[predicted, true]", "transposed"),
        ("+= 1", "= 1", "above 1"),
        ("(7, 7)", "(max(*labels, *predictions) + 1,) * 2", "do not occur"),
        ("return matrix", "return matrix / matrix.sum()", "must add 1"),
    ],
    "balanced_accuracy": [
        ("class_counts > 0", "np.diag(matrix) > 0", "a recall of 0"),
        ("recalls.mean()", "np.trace(matrix) / matrix.sum()", "that is accuracy"),
        ("axis=1", "axis=0", "precision"),
        ("recalls.mean()", "100 * recalls.mean()", "percentage"),
        ("> 0", ">= 0", "no faces"),
        ("recalls.mean()", "recalls.sum() / 7", "no faces"),
    ],
    "resample_people": [
        ("np.concatenate", "list", "one array per person"),
        ("names, len(names))", "names, len(names), replace=False)", "with replacement"),
        ("choice(names,", "choice(people,", "too often"),
        ("rng.choice", "np.random.choice", "a seed fixes"),
        ("in drawn_names", "in set(drawn_names)", "count twice"),
        ("return np", "return drawn_names  # np", "indices into"),
        ("return np", "return rng.choice(len(people), len(people))  # np", "single faces"),
    ],
    "paired_interval": [
        ("0.975", "0.95", "a 90% interval"),
        ("np.sqrt(count)", "count", "not by n"),
        ("first - second", "second - first", "`first - second`"),
        ("ddof=1", "", "`std(ddof=1)`"),
        ("stats.t.ppf(0.975, count - 1)", "1.96", "t distribution"),
        (" / np.sqrt(count)", "", "square root of n"),
        ("count - 1", "count", "degrees of freedom"),
        ("differences.std(ddof=1)", "np.hypot(first.std(), second.std())", "of the differences"),
    ],
    "prepare_data": [
        ("parts.test", "parts.val", "validation part"),
        ("parts.train", "parts.val", "`.train` part"),
        ("parts.test", "parts.test[:3]", "`.test` part"),
        (CLEAN_SPLIT, "split(augment_offline(faces, 10))[::2]", "Split first"),
        ("parts.test", "augment_offline(parts.test, 10)", "unchanged"),
        ("augment_offline(parts.train, 10)", "parts.train", "tenfold"),
    ],
}


def test_wrong_answer_is_rejected(lesson, wrong_answer):
    lesson.assert_rejected(*wrong_answer)


@pytest.mark.parametrize(
    ("expression", "percent", "accuracy"),
    [("happiness", 1, 50.5), ("happiness", 90, 95.0), ("fear", 40, 55.0)],
)
def test_class_frequency_changes_only_the_accuracy(expression, percent, accuracy):
    matrix = 5 * np.eye(7)
    matrix[:, EXPRESSIONS.index("happiness")] += 5  # recall 1 for happiness, 0.5 for the others
    figure = figures.plot_class_balance(matrix, "a test", expression, percent)
    texts = [text.get_text() for text in figure.axes[0].get_legend().texts]
    assert texts == [f"accuracy {accuracy}%", "balanced accuracy 57.1%"]


@pytest.mark.parametrize("face_count", [25, 100, 3600])
def test_most_simulated_intervals_contain_the_true_accuracy(face_count):
    title = figures.plot_interval_coverage(face_count).axes[0].get_title()
    assert 53 <= int(title.split()[0]) <= 60


def test_only_the_quoted_cells_are_shown_for_the_paper():
    ax = figures.plot_beside_paper(np.eye(7), papers.FER2013_CELLS, "a test").axes[1]
    shown = {}
    for text in ax.texts:
        column, row = map(int, text.get_position())
        shown[EXPRESSIONS[row], EXPRESSIONS[column]] = int(text.get_text()) / 100
    assert shown == papers.FER2013_CELLS


def test_recorded_confusions_of_fear_match_the_paper():
    row = load_result("dsc-densenet/test")["all"]["matrix"][EXPRESSIONS.index("fear")]
    ranked = [EXPRESSIONS[index] for index in np.argsort(row)[::-1]]
    assert tuple(ranked[1:3]) == papers.FER2013_CONFUSIONS["fear"]
