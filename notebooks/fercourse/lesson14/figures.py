"""Figures and recorded scores for lesson 14."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fercourse import papers
from fercourse.drawing import create_canvas, create_fixed_figure, draw_arrow, draw_box, draw_label
from fercourse.lesson05.figures import plot_beside_paper
from fercourse.plots import BLUE, GREEN, GREY, ORANGE, PURPLE, plot_probabilities
from fercourse.results import find_result_file, load_result
from ferlib.data import FaceSet
from ferlib.data.resizing import resize_crops
from ferlib.experiment.store import read_results

DATA_SETS = {"rendered heads": "rendered", "London Set": "london"}  # name: prefix of its files


def draw_pipeline(
    crop: np.ndarray, generated: np.ndarray, probabilities: np.ndarray, title: str
) -> Figure:
    """The three steps of the pipeline, with one face's data after each."""
    width, height = 9, 2.5
    figure, ax = create_canvas(width, height)

    def get_bounds(left: float, span: float) -> tuple[float, float, float, float]:
        return left / width, 0.7 / height, span / width, 1.25 / height

    draw_label(ax, (width / 2, 2.3), title, fontsize=11)
    grey = resize_crops(generated[None])[0]
    for left, image, caption, step, colour in (
        (0.15, crop, "crop, landmarks\n128×128×3, 5×2", "1. frontalise", ORANGE),
        (2.55, generated, "generated face\n128×128×3", "2. resize,\nmake grey", GREEN),
        (4.95, grey, "classifier's input\n48×48", "3. classify", BLUE),
    ):
        frame = figure.add_axes(get_bounds(left, 1.25))
        frame.imshow(image, cmap="gray", vmin=0, vmax=255)
        frame.set_axis_off()
        draw_label(ax, (left + 0.63, 0.42), caption, color=GREY, fontsize=9)
        draw_box(ax, (left + 1.82, 1.5), (0.98, 0.5), step, colour)
        draw_arrow(ax, (left + 1.35, 1.08), (left + 2.3, 1.08))
    plot_probabilities(figure.add_axes(get_bounds(8.15, 0.5)), probabilities, "")
    draw_label(ax, (8.15, 0.42), "probabilities\n7", color=GREY, fontsize=9)
    return figure


def plot_examples(rows: Mapping[str, np.ndarray], indices: np.ndarray, title: str) -> Figure:
    """One labelled row of the uint8 images at `indices` for each entry of `rows`."""
    figure = Figure((2.2 + 1.05 * len(indices), 0.4 + 1.1 * len(rows)), layout="constrained")
    figure.suptitle(title)
    for ax, (name, images) in zip(figure.subplots(len(rows)), rows.items(), strict=True):
        ax.imshow(np.hstack(list(images[indices])))
        ax.set_ylabel(name.replace(" (", "\n("), rotation=0, ha="right", va="center")
        ax.set(xticks=[], yticks=[], frame_on=False)
    return figure


def plot_accuracy_by_view(correctness: Mapping[str, np.ndarray], faces: FaceSet) -> Figure:
    """`correctness` maps a system's name to a boolean for each of `faces`."""
    figure = Figure((8, 3), layout="constrained")
    ax, yaws = figure.subplots(), np.round(faces.columns()["yaws"] / 45) * 45
    ax.set_prop_cycle(color=[GREY, GREEN, BLUE, PURPLE], marker=["o", "s", "D", "^"])
    views = np.unique(yaws)
    for name, is_correct in correctness.items():
        ax.plot(views, [is_correct[yaws == view].mean() for view in views], label=name)
    person_count = len(np.unique(faces.columns()["people"]))
    ax.set(xlabel="yaw (degrees)", xticks=views, ylabel="accuracy", ylim=(0, 1.04))
    ax.set_title(f"{person_count} unseen people ({faces.name})")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside right center")
    return figure


def plot_ssim_map(
    target: np.ndarray, image: np.ndarray, ssim_map: np.ndarray, psnr: float, name: str
) -> Figure:
    figure = create_fixed_figure((6, 2.2))
    titles = (f"Target ({name})", f"PSNR {psnr:.1f} dB", f"SSIM {ssim_map.mean():.2f}")
    for index, (panel, title) in enumerate(zip((target, image, ssim_map), titles, strict=True)):
        ax = figure.add_axes((0.01 + 0.3 * index, 0.03, 0.29, 0.82), title=title)
        artist = ax.imshow(panel, vmin=0, vmax=1)  # the limits apply only to the map
        ax.set_axis_off()
    figure.colorbar(artist, cax=figure.add_axes((0.91, 0.05, 0.02, 0.78)))
    return figure


def plot_figure_16(result: dict) -> Figure:
    """The matrix of `evaluate`'s `result`, beside the recalls that the paper quotes for KDEF."""
    matrix = np.array(result["all"]["matrix"])
    figure = plot_beside_paper(matrix, papers.KDEF_CELLS, result["data"]["name"])
    figure.axes[0].set_title(f"With our additions: {result['data']['name']}")
    figure.axes[1].set_title("The paper's quoted cells: KDEF")
    return figure


def load_view_classifiers() -> dict:
    """The scores of two equal classifiers, trained on frontal faces and on all views."""
    rows = read_results(find_result_file("all-views/results.json"))["rows"]
    return {name: row["runs"]["0"]["scores"] for name, row in rows.items()}


def load_recorded_views(data: str) -> dict[str, dict]:
    """The scores by view of each fully trained system, on the data set named `data`."""
    prefix = DATA_SETS[data]
    results = {
        "no frontaliser": load_result(f"frontal/{prefix}"),
        "3D warp": load_result(f"warp/{prefix}-frontal"),
        "LD-GAN (with our additions)": load_result(f"ld-gan/{prefix}-frontal"),
        "trained on all views": load_view_classifiers()["all-views"][data],
        "multiview": load_result(f"multiview/{prefix}"),
        "LD-GAN (with our additions), then multiview": load_result(f"ld-gan/{prefix}-multiview"),
    }
    return {name: result["views"] for name, result in results.items()}


def format_score(scores: dict) -> str:
    """Balanced accuracy in percent, with its 95% confidence interval."""
    low, high = scores["mean_recall_interval"]
    return f"{100 * scores['mean_recall']:.1f} ({100 * low:.0f}–{100 * high:.0f})"
