"""Figures for lesson 09."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, Polygon
from matplotlib.ticker import PercentFormatter
from PIL import Image
from torch import Tensor

from fercourse.drawing import create_canvas, draw_arrow, draw_box, draw_label
from fercourse.plots import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, plot_face_grid
from fercourse.shortcuts import count_predicted_as
from ferlib.data import FaceSet
from ferlib.expressions import EXPRESSIONS
from ferlib.heads import Frame
from ferlib.heads.camera import build_rotation

SOURCE_TITLES = {
    "none": "FER+ alone",
    "london": "+ London",
    "renders": "+ renders",
    "turned": "+ turned photos",
    "all": "+ all three",
}
SOURCE_TESTS = {  # the title and the metric of each recorded group
    "FER+": ("FER+", "accuracy"),
    "London 90": ("London, ±90°", "accuracy"),
    "Rendered 90": ("Rendered heads, ±90°", "accuracy"),
    "CMU side": ("CMU, side views", "mean_recall"),
}

EXPRESSION_COLOURS = (RED, GREEN, PURPLE, ORANGE, BLUE, "#56b4e9", "#bbbbbb")
GROUP_LABELS = {"rest": "the rest", "turned": "most-turned tenth"}
VIEWS = ("-90", "-45", "0", "45", "90")


def draw_head_from_above() -> Figure:
    """Draw two eyes and a nose, and the image columns onto which they project."""
    figure, ax = create_canvas(8.4, 3)
    draw_label(
        ax, (4.2, 2.85), "A head from above (schematic). The camera looks up the page", size=11
    )
    features = np.array([[-0.33, 0.33, 0], [0, 0, 0], [0.53, 0.53, 0.88]])
    nose = np.array([[-0.13, 0.13, 0], [0, 0, 0], [0.64, 0.64, 0.88]])
    notes = {0: "the nose is between the eyes", 30: "the nose moves further than the eyes"}
    for index, (yaw, note) in enumerate((notes | {90: "one eye hides the other"}).items()):
        centre = np.array([1.4 + 2.8 * index, 1.85])
        points, wedge = (
            (build_rotation(yaw, 0) @ each)[::2].T * (1, -1) + centre for each in (features, nose)
        )
        ax.add_patch(Polygon(wedge, fc="#eeeeee", ec=GREY))
        ax.add_patch(Ellipse(tuple(centre), 1.1, 1.32, angle=yaw, fc="#eeeeee", ec=GREY))
        draw_label(ax, tuple(centre), f"yaw {yaw}°")
        ax.plot(centre[0] + np.array([-1.1, 1.1]), [0.6, 0.6], color="black")
        draw_label(ax, (centre[0] - 1.1, 0.72), "image", ha="left", color=GREY)
        for point_index, ((x, y), colour) in enumerate(
            zip(points, (BLUE, BLUE, ORANGE), strict=True)
        ):
            if yaw == 90 and point_index == 1:
                ax.plot(x, y, "o", color=colour, mfc="white")
            else:
                ax.plot([x, x], [y, 0.6], "o:", color=colour)
        draw_label(ax, (centre[0], 0.3), note)
    return figure


def plot_point_clouds(clouds: Mapping[int, np.ndarray], title: str) -> Figure:
    """Plot x and y of (3, N) points at each yaw, nearest last, coloured by their z at yaw 0."""
    figure = Figure((8, 2.5), layout="constrained")
    figure.suptitle(title)
    for ax, (yaw, (x, y, z)) in zip(figure.subplots(1, len(clouds)), clouds.items(), strict=True):
        order = np.argsort(z)
        dots = ax.scatter(x[order], y[order], 5, clouds[0][2, order], cmap="viridis", linewidths=0)
        centre = (x.min() + x.max()) / 2
        ax.set(title=f"yaw {yaw}°", aspect="equal", xlim=(centre - 1.15, centre + 1.15))
        ax.set_axis_off()
    figure.colorbar(dots, ax=figure.axes, label="depth z at yaw 0", shrink=0.8, ticks=[])
    return figure


def plot_landmarks(frames: Mapping[int, Frame]) -> Figure:
    """Plot one head at several yaws, with lines at the frontal view's eye and mouth rows."""
    title = "One rendered head. Dots are visible landmarks, and red crosses are hidden ones"
    figure = Figure((8, 2.5), layout="constrained")
    figure.suptitle(title)
    rows = frames[0].landmarks[[0, 1, 3, 4], 1].reshape(2, 2).mean(1)
    for index, (yaw, frame) in enumerate(frames.items()):
        ax = figure.add_subplot(1, len(frames), index + 1, title=f"yaw {yaw}°")
        ax.imshow(frame.image, extent=(0, len(frame.image), len(frame.image), 0))
        for row in rows:
            ax.axhline(row, color="white", lw=0.8, ls="--")
        ax.plot(*frame.all_landmarks[frame.all_visible].T, "o", ms=3.5, color="white", mec=BLUE)
        ax.plot(*frame.all_landmarks[~frame.all_visible].T, "x", ms=4, color="red")
        ax.set_axis_off()
    return figure


def plot_affine_warp(frontal: Frame, turned: Frame, affine: np.ndarray) -> Figure:
    """Plot `frontal` under the (3, 2) `affine` map, beside `turned`."""
    inverse = np.linalg.inv(np.vstack([affine.T, (0, 0, 1)]))[:2].ravel().tolist()
    picture = Image.fromarray(frontal.image)
    warped = picture.transform(
        picture.size, Image.Transform.AFFINE, inverse, Image.Resampling.BICUBIC, fillcolor="white"
    )
    images = [frontal.image, np.asarray(warped), turned.image]
    captions = ["yaw 0°", "the best affine map", "yaw 60°"]
    figure = plot_face_grid(images, "No affine map turns a head (rendered)", captions, columns=3)
    figure.set_size_inches(5.7, 2.4)
    return figure


def _plot_by_view(ax: Axes, curves: Mapping[str, Mapping[int, float]], title: str) -> None:
    for name, values in curves.items():
        views = sorted(values)
        ax.plot(views, [values[view] for view in views], ".-", label=name)
    ax.axhline(1 / len(EXPRESSIONS), color=GREY, ls=":", label="guessing")
    ax.set(xlabel="yaw (degrees)", xticks=range(-90, 91, 45), ylim=(0, 1.03), title=title)
    ax.yaxis.set_major_formatter(PercentFormatter(1))


def plot_accuracy_by_view(curves: Mapping[str, Mapping[int, float]], title: str) -> Figure:
    figure = Figure((8, 3.2), layout="constrained")
    ax = figure.subplots()
    _plot_by_view(ax, curves, title)
    ax.set_ylabel("validation accuracy")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def plot_sweep(
    faces: FaceSet, probabilities: np.ndarray, accuracies: Mapping[int, float], title: str
) -> Figure:
    """Plot accuracy and mean confidence against yaw, beside the distribution of predictions."""
    figure = Figure((9, 3.3), layout="constrained")
    figure.suptitle(title)
    left, right = figure.subplots(1, 2)
    predictions, views = probabilities.argmax(1), sorted(accuracies)
    confidences = {view: probabilities[faces.yaws == view].max(1).mean() for view in views}
    curves = {"accuracy": accuracies, "confidence": confidences}
    _plot_by_view(left, curves, "Accuracy and mean confidence")
    left.legend(loc="lower center", ncols=3, borderaxespad=0, columnspacing=1, handlelength=1.4)
    bottom = np.zeros(len(views))
    for index, (name, colour) in enumerate(zip(EXPRESSIONS, EXPRESSION_COLOURS, strict=True)):
        fractions = np.array([(predictions[faces.yaws == view] == index).mean() for view in views])
        right.bar(views, fractions, 13, bottom=bottom, color=colour, label=name)
        bottom = bottom + fractions
    right.set(xlabel="yaw (degrees)", xticks=range(-90, 91, 45), title="Predicted classes")
    right.yaxis.set_major_formatter(PercentFormatter(1))
    right.legend(loc="center left", bbox_to_anchor=(1, 0.5), reverse=True)
    return figure


def plot_batches(batches: Mapping[str, Tensor], title: str) -> Figure:
    """Plot each named float batch (N, 1, H, W) as a row."""
    column_count = max(map(len, batches.values()))
    figure = Figure((8.6, 0.4 + 1.05 * len(batches)), layout="constrained")
    figure.suptitle(title)
    axes = figure.subplots(len(batches), column_count, squeeze=False)
    for row, (name, images) in zip(axes, batches.items(), strict=True):
        for ax, image in zip(row, images, strict=True):
            ax.imshow(image[0], cmap="gray", vmin=0, vmax=1)
            ax.set(xticks=[], yticks=[], frame_on=False)
        row[0].set_ylabel(name, rotation=0, ha="right", va="center")
    return figure


def _plot_intervals(ax: Axes, x: np.ndarray, values: list, intervals: list, label: str) -> None:
    (dots,) = ax.plot(x, values, "o", clip_on=False, label=label)
    ax.vlines(x, *np.transpose(intervals), color=dots.get_color())
    ax.set_ylim(0, 1)
    ax.yaxis.set_major_formatter(PercentFormatter(1))


def plot_recorded_views(panels: Mapping[str, Mapping[str, dict]]) -> Figure:
    """Plot a panel per data set, with each model's recorded `score_by_view` accuracies."""
    figure = Figure((9, 3.3), layout="constrained")
    for ax, (data, models) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        for index, (name, views) in enumerate(models.items()):
            scores = [views[view] for view in VIEWS]
            x = np.arange(len(VIEWS)) + 0.14 * (index - (len(models) - 1) / 2)
            accuracies = [each["accuracy"] for each in scores]
            _plot_intervals(ax, x, accuracies, [each["accuracy_interval"] for each in scores], name)
        ax.set_xticks(range(len(VIEWS)), [f"{view}°" for view in VIEWS])
        ax.set_title(f"{data}: {scores[0]['people']} unseen people (recorded)")
        ax.grid(axis="y", color="#eeeeee")
    figure.axes[0].set_ylabel("accuracy, with 95% intervals")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=len(models))
    return figure


def plot_sources(rows: Mapping[str, dict]) -> Figure:
    """One panel for each test, with the score of each run in `rows` and its 95% interval."""
    figure = Figure((9.4, 2.9), layout="constrained")
    figure.suptitle('"tiny", fine-tuned on five mixtures (recorded; one seed, 95% intervals)')
    axes = figure.subplots(1, len(SOURCE_TESTS), sharey=True)
    for ax, (group, (title, metric)) in zip(axes, SOURCE_TESTS.items(), strict=True):
        for index, name in enumerate(SOURCE_TITLES):
            scores, colour = rows[name]["scores"][group], BLUE if index else GREY
            ax.plot(scores[f"{metric}_interval"], [index] * 2, color=colour)
            ax.plot(scores[metric], index, "o", color=colour)
            ax.text(scores[metric], index - 0.2, f"{scores[metric]:.0%}", ha="center", size=9)
        label = "accuracy" if metric == "accuracy" else "balanced accuracy"
        ax.set(title=title, xlabel=label, xlim=(0, 1), xticks=[0, 0.5, 1])
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    axes[0].set_yticks(range(len(SOURCE_TITLES)), list(SOURCE_TITLES.values()))
    axes[0].set_ylim(len(SOURCE_TITLES) - 0.5, -0.8)
    return figure


def plot_recall_by_group(groups: Mapping[str, dict], title: str) -> Figure:
    """Plot each class's recall on the most-turned tenth of the faces, and on the rest."""
    figure = Figure((8, 3.1), layout="constrained")
    ax = figure.subplots()
    for index, (group, label) in enumerate(GROUP_LABELS.items()):
        scores = [count_predicted_as(groups[group]["matrix"], [k], [k]) for k in EXPRESSIONS]
        x = np.flatnonzero([each["faces"] for each in scores])
        recalls, intervals = ([scores[k][key] for k in x] for key in ("share", "interval"))
        _plot_intervals(ax, x + 0.2 * index - 0.1, recalls, intervals, label)
    counts = np.sum(groups["turned"]["matrix"], axis=1)
    names = [f"{name}\n({count})" for name, count in zip(EXPRESSIONS, counts, strict=True)]
    ax.set_xticks(range(len(names)), names)
    ax.set(xlabel="true class (faces in the tenth)", ylabel="recall, with 95% intervals")
    ax.set_title(title, pad=10)
    ax.legend(loc="lower right")
    return figure


def draw_two_approaches() -> Figure:
    figure, ax = create_canvas(8.4, 1.9)
    approaches = {
        ("This lesson", 1.4): {1.9: "turned face", 4.7: "classifier trained on\nevery view"},
        ("The paper", 0.5): {1.9: "turned face", 3.75: "frontaliser", 5.65: "frontal classifier"},
    }
    for (name, y), steps in approaches.items():
        draw_label(ax, (0.1, y), name, ha="left", weight="bold")
        edge = None
        for x, text in (steps | {7.6: "expression"}).items():
            colour = ORANGE if text == "frontaliser" else BLUE if "classifier" in text else GREY
            width = 1.9 if "\n" in text else 1.35
            draw_box(ax, (x, y), (width, 0.6), text, colour)
            if edge:
                draw_arrow(ax, (edge, y), (x - width / 2, y))
            edge = x + width / 2
    return figure
