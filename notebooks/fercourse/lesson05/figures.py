"""Lesson 05's diagrams and plots."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fercourse import papers
from fercourse.drawing import create_canvas, create_fixed_figure, draw_arrow, draw_box, draw_label
from fercourse.plots import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, plot_confusion
from ferlib.expressions import EXPRESSIONS
from ferlib.report.metrics import compute_balanced_accuracy, compute_recalls, wilson_interval


def plot_matrices(matrices: Mapping[str, np.ndarray]) -> Figure:
    """Confusion matrices side by side. Each key is a title."""
    figure = Figure((4.3 * len(matrices), 4.2), layout="constrained")
    axes = figure.subplots(1, len(matrices), squeeze=False)[0]
    for ax, (title, matrix) in zip(axes, matrices.items(), strict=True):
        plot_confusion(ax, matrix, title)
    return figure


def plot_class_balance(matrix: np.ndarray, name: str, expression: str, percent: int) -> Figure:
    """The metrics of `matrix` if `expression` were `percent` of the faces.

    A bar's length is a recall and its thickness a class's fraction, so accuracy is the total area.
    """
    counts, is_chosen = matrix.sum(axis=1), np.array(EXPRESSIONS) == expression
    other_fractions = (1 - percent / 100) * counts / counts[~is_chosen].sum()
    fractions = np.where(is_chosen, percent / 100, other_fractions)
    recalls, centres = 100 * compute_recalls(matrix), fractions.cumsum() - fractions / 2
    figure = create_fixed_figure((8, 3.5))
    ax = figure.add_axes((0.29, 0.14, 0.68, 0.68), xlim=(0, 100), ylim=(1, 0), yticks=[])
    colours = [ORANGE if each else BLUE for each in is_chosen]
    ax.barh(centres, recalls, fractions, color=colours, alpha=0.55, edgecolor="white")
    for index, class_name in enumerate(EXPRESSIONS):
        y = (index + 0.5) / len(EXPRESSIONS)
        ax.text(-7, y, f"{class_name} ({fractions[index]:.0%} of faces)", ha="right", va="center")
        ax.plot([-6, 0], [y, centres[index]], color=GREY, linewidth=0.7, clip_on=False)
    accuracy, balanced = fractions @ recalls, 100 * compute_balanced_accuracy(matrix)
    ax.axvline(accuracy, color=RED, linewidth=2, label=f"accuracy {accuracy:.1f}%")
    ax.axvline(balanced, color="black", ls="--", label=f"balanced accuracy {balanced:.1f}%")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 0.99), ncols=2)
    ax.set_xlabel("recall (%); a bar's thickness is its fraction of the test faces")
    figure.suptitle(f"The recalls recorded on {name}, in a test set of your choice")
    return figure


def plot_interval_coverage(face_count: int) -> Figure:
    """The confidence intervals of 60 simulated test sets, for a true accuracy of 70%."""
    correct_counts = np.random.default_rng(0).binomial(face_count, 0.7, 60)
    lows, highs = np.array([wilson_interval(count, face_count) for count in correct_counts]).T
    is_covered, x = (lows <= 0.7) & (highs >= 0.7), np.arange(1, 61)
    colours = np.where(is_covered, BLUE, RED).tolist()
    figure = create_fixed_figure((8, 3))
    ax = figure.add_axes((0.09, 0.16, 0.89, 0.73), ylim=(min(0.4, lows.min() - 0.02), 1))
    ax.vlines(x, lows, highs, colours)
    ax.scatter(x, correct_counts / face_count, 10, colours)
    ax.axhline(0.7, color="black", linewidth=0.8)
    ax.set(xlabel=f"simulated test set of {face_count:,} faces", ylabel="measured accuracy")
    ax.set_title(f"{is_covered.sum()} of 60 intervals contain the true accuracy of 70%")
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure


def plot_bootstrap(scores: Mapping[str, np.ndarray], title: str) -> Figure:
    """A histogram of each method's bootstrap scores, above its 95% interval."""
    figure = Figure((8, 3), layout="constrained")
    ax = figure.subplots()
    edges = np.histogram_bin_edges(np.concatenate(list(scores.values())), 25).tolist()
    for (name, values), colour in zip(scores.items(), (ORANGE, BLUE), strict=True):
        low, high = np.percentile(values, [2.5, 97.5])
        ax.hist(values, edges, color=colour, alpha=0.55, label=f"{name}: {low:.0%} to {high:.0%}")
        ax.vlines([low, high], 0, 0.5, colour, "dashed", transform=ax.get_xaxis_transform())
    ax.set(xlabel="balanced accuracy of a resample", ylabel="resamples", title=title)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.legend(loc="upper left", title="95% confidence interval", alignment="left")
    return figure


def plot_reliability(
    probabilities: Mapping[str, np.ndarray], labels: np.ndarray, title: str
) -> Figure:
    """Accuracy against mean confidence, in five groups of equal size."""
    figure = Figure((5.2, 3.8), layout="constrained")
    ax = figure.subplots()
    ax.plot([0, 1], [0, 1], color=GREY, ls=":", label="perfect calibration")
    for name, values in probabilities.items():
        confidences, is_correct = values.max(1), values.argmax(1) == labels
        groups = np.array_split(confidences.argsort(), 5)
        points = [(confidences[group].mean(), is_correct[group].mean()) for group in groups]
        ax.plot(*zip(*points, strict=True), "o-", label=name)
    ax.set(xlabel="mean confidence of a group", ylabel="accuracy of that group", title=title)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.legend()
    return figure


def plot_beside_paper(
    matrix: np.ndarray, cells: Mapping[tuple[str, str], float], name: str
) -> Figure:
    """Our confusion matrix, and the `cells` that the paper's text quotes."""
    quoted = np.full((len(EXPRESSIONS),) * 2, np.nan)
    for (true, predicted), fraction in cells.items():
        quoted[EXPRESSIONS.index(true), EXPRESSIONS.index(predicted)] = fraction
    figure = Figure((8.4, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    plot_confusion(left, matrix, f"Ours: {name}")
    plot_confusion(right, quoted, "The paper: the cells that its text quotes", normalise=False)
    return figure


def draw_leakage() -> Figure:
    """Four faces and their augmented copies, in both orders of splitting and augmenting."""
    figure, ax = create_canvas(8.4, 3.5)
    colours = dict(zip("ABCD", (BLUE, ORANGE, GREEN, PURPLE), strict=True))

    def draw_tiles(x: float, y: float, rows: str, caption: str) -> None:
        lines = [line.split() for line in rows.split("/")]
        for row, line in enumerate(lines):
            tile_y = y - 0.31 * (row - (len(lines) - 1) / 2)
            for column, tile in enumerate(line):
                centre = (x + 0.33 * (column - (len(line) - 1) / 2), tile_y)
                draw_box(ax, centre, (0.29, 0.27), tile, colours[tile[0]], fontsize=8)
        draw_label(ax, (x, y - 0.62), caption, color=GREY)

    for y, title, steps, colour in (
        (2.55, "Leaky: each test image has a copy in training", ("augment", "split"), RED),
        (0.8, "Clean: the test face is new", ("split", "augment"), GREEN),
    ):
        draw_label(ax, (0.15, y + 0.72), title, ha="left", weight="bold", color=colour)
        draw_tiles(0.8, y, "A B C D", "four faces")
        for x, step in zip((1.6, 4.5), steps, strict=True):
            draw_arrow(ax, (x, y), (x + 0.85, y))
            draw_label(ax, (x + 0.42, y + 0.17), step)
    draw_tiles(3.5, 2.55, "A B C D / A′ B′ C′ D′ / A″ B″ C″ D″", "faces and their copies")
    draw_tiles(6.2, 2.55, "A B C / D A″ B′ / C′ D′ C″", "train")
    draw_tiles(7.6, 2.55, "A′ / B″ / D″", "test")
    draw_tiles(3.15, 0.8, "A B C", "train")
    draw_tiles(4.1, 0.8, "D", "test")
    draw_tiles(6.2, 0.8, "A B C / A′ B′ C′ / A″ B″ C″", "train")
    draw_tiles(7.6, 0.8, "D", "test")
    return figure


def plot_protocol_steps(protocol: dict) -> Figure:
    """Balanced accuracy after each step that `scripts/paper_protocol.py` records."""
    captions = {
        "official": "PrivateTest as published",
        "cleaned": "without non-faces and unreadable faces",
        "disgust_copies": "and disgust from copies of training faces (estimate)",
    }
    scores = [round(100 * protocol["steps"][step]["mean_recall"], 1) for step in captions]
    texts = [f"{scores[0]:.1f}%"]
    for score, gain in zip(scores[1:], np.diff(scores), strict=True):
        texts.append(f"{score:.1f}% ({gain:+.1f})")
    paper_score = 100 * papers.FER2013_RATE
    figure = Figure((8.4, 2.4), layout="constrained")
    ax = figure.subplots()
    colours = [BLUE, BLUE, ORANGE, GREY]
    bars = ax.barh([*captions.values(), "the paper's model"], [*scores, paper_score], color=colours)
    ax.bar_label(bars, [*texts, f"{paper_score:.1f}%"], padding=4)
    ax.set(xlim=(0, 100), ylim=(3.6, -0.6), xlabel="balanced accuracy (%)")
    ax.set_title(f"One model, three test sets from {protocol['data']['name']} (recorded)")
    return figure
