"""Figures for lesson 13."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from fercourse.drawing import (
    create_canvas,
    create_fixed_figure,
    draw_arrow,
    draw_box,
    draw_label,
    draw_path,
)
from fercourse.gan_figures import draw_face_rows
from fercourse.plots import BLUE, GREEN, GREY, ORANGE, RED


def _plot_distances(ax: Axes, distances: Sequence[float], threshold: float | None) -> None:
    epochs = np.arange(1, len(distances) + 1)
    ax.plot(epochs, distances, ".-", color=BLUE)
    if threshold is not None:
        limits = (1 + threshold) * np.fmin.accumulate(distances)[:-1]
        ax.plot(epochs[1:], limits, "--", color=RED, label=f"best so far + {threshold:.0%}")
    ax.set(xlabel="epoch", ylabel="validation L1 distance")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def plot_recorded_distances(record: dict) -> Figure:
    history, figure = record["history"], Figure((7.5, 2.8), layout="constrained")
    distances, ax = [row["distance"] for row in history], figure.subplots()
    _plot_distances(ax, distances, None)
    epochs = [row["epoch"] for row in history if "discriminator" in row]
    ax.axvspan(
        epochs[0] - 0.5,
        epochs[-1] + 0.5,
        color=ORANGE,
        alpha=0.15,
        lw=0,
        label="with discriminators",
    )
    ax.plot(
        np.argmin(distances) + 1, min(distances), "*", color=GREEN, ms=13, label="lowest distance"
    )
    ax.set_title(f"The shipped model's recorded run, with our additions ({record['data']['name']})")
    ax.legend(loc="upper left", bbox_to_anchor=(0.2, 1))  # clear of the curve and the shaded epochs
    return figure


def draw_stopping_loop() -> Figure:
    figure, ax = create_canvas(8.6, 2.5)
    draw_label(ax, (4.3, 2.32), "Early stopping with rollback", size=11)
    labels = [
        "train for\none epoch",
        "measure the\ndistance",
        "diverged?",
        "lowest\nso far?",
        "take a\nsnapshot",
    ]
    for index, (label, colour) in enumerate(
        zip(labels, (BLUE, BLUE, ORANGE, ORANGE, GREEN), strict=True)
    ):
        x = 0.8 + 1.75 * index
        draw_box(ax, (x, 1.3), (1.2, 0.55), label, colour)
        if index:
            draw_arrow(ax, (x - 1.15, 1.3), (x - 0.6, 1.3))
    draw_path(ax, [(7.8, 1.58), (7.8, 1.95), (0.8, 1.95), (0.8, 1.58)])
    draw_arrow(ax, (6.05, 1.58), (6.05, 1.95))
    draw_arrow(ax, (4.3, 1.02), (4.3, 0.6))
    draw_box(ax, (4.3, 0.38), (2.4, 0.44), "restore the snapshot, and stop", RED)
    for position, text in [
        ((5.15, 1.42), "no"),
        ((6.9, 1.42), "yes"),
        ((6.22, 1.74), "no"),
        ((4.5, 0.84), "yes"),
    ]:
        draw_label(ax, position, text, color=GREY)
    return figure


def plot_epoch(
    rows: Mapping[str, Tensor], distances: Sequence[float], epoch: int, threshold: float, title: str
) -> Figure:
    """Plot the faces of `epoch`, counted from 1, beside its position on the curve."""
    figure = create_fixed_figure((8.6, 3.0))
    figure.suptitle(f"{title}, epoch {epoch}")
    draw_face_rows(figure.add_axes((0.1, 0.03, 0.42, 0.84)), rows)
    ax = figure.add_axes((0.63, 0.16, 0.35, 0.7))
    _plot_distances(ax, distances, threshold)
    ax.plot(epoch, distances[epoch - 1], "o", mfc="none", color="black", ms=12)
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom, top + 0.2 * (top - bottom))  # room for the legend
    ax.legend(loc="upper left", fontsize=8)
    return figure


def plot_thresholds(
    runs: Mapping[str, Sequence[float]], threshold: float, has_diverged: Callable
) -> Figure:
    """Plot each run, and mark the first epoch at which `has_diverged` would have stopped it."""
    figure = Figure((8.4, 2.9), layout="constrained")
    for ax, (name, distances) in zip(figure.subplots(1, len(runs)), runs.items(), strict=True):
        _plot_distances(ax, distances, threshold)
        epochs = range(1, len(distances) + 1)
        epoch = next((each for each in epochs if has_diverged(distances[:each], threshold)), None)
        if epoch:
            ax.plot(epoch, distances[epoch - 1], "X", color=RED, ms=10)
        ax.set_title(f"{name}:\n{f'stopped after epoch {epoch}' if epoch else 'not stopped'}")
        ax.legend(fontsize=8)
    return figure
