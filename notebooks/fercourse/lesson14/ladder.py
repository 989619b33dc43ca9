"""The recorded loss ladder: its scores, paired comparisons and figures."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from fercourse.lesson14.figures import plot_examples
from fercourse.plots import BLUE, GREY, PALETTE
from fercourse.results import find_result_file
from ferlib.experiment.store import read_results
from ferlib.report.paired import compute_paired_seed_interval
from ferlib.report.tables import get_subject_scores
from ferlib.sizes import GAN_IMAGE_SIZE

RENDERED, LONDON = "rendered heads", "London Set"
CHANGES = {  # the row with the change, and the row without it
    "L1 alone, over no frontaliser": ("l1", "frontal"),
    "+ global discriminator": ("global", "l1"),
    "+ local discriminators": ("paper", "global"),
    "+ expression loss": ("expression", "paper"),
    "+ our other additions": ("ld-gan", "expression"),
    "discriminators, in our model": ("ld-gan", "no-discriminator"),
}
LABEL_BACKGROUND = {"facecolor": "white", "edgecolor": "none", "pad": 0}
MEASURES = {
    "Accuracy, rendered": (RENDERED, "accuracy"),
    "Accuracy, London": (LONDON, "accuracy"),
    "PSNR (dB), rendered": (RENDERED, "psnr"),
}


def load_ladder() -> dict:
    """The results of `scripts/reproduce.sh ladder`."""
    return read_results(find_result_file("ladder/results.json"))


def get_scores(results: dict, row: str, data: str, metric: str = "accuracy") -> np.ndarray:
    """Scores on turned faces, as (seeds, people). People have the same order in every row.

    `metric` is "accuracy", which is in percent, "psnr" or "ssim".
    """
    scores = np.array(get_subject_scores(results, data, row, "turned", metric))
    return 100 * scores if metric == "accuracy" else scores


def get_closeness(results: dict, row: str, data: str, metric: str) -> float:
    """An image metric that is not recorded per person, averaged over the seeds."""
    runs = results["rows"][row]["runs"].values()
    return float(np.mean([r["scores"][data]["views"]["turned"]["closeness"][metric] for r in runs]))


def compare_rows(
    results: dict, row: str, baseline: str, data: str, metric: str = "accuracy"
) -> tuple[float, float]:
    """The mean of `row` minus `baseline` and its 95% half-width, over the seeds that both have."""
    first, second = (get_scores(results, each, data, metric) for each in (row, baseline))
    seed_count = min(len(first), len(second))
    return compute_paired_seed_interval(first[:seed_count], second[:seed_count])


def plot_curves(results: dict, rows: Sequence[str]) -> Figure:
    """The training pixel loss and the validation distance of each row and seed."""
    recipe = results["plan"]["recipe"]
    faces_per_epoch = recipe["steps"] * recipe["batch_size"]
    figure = Figure((9, 3), layout="constrained")
    figure.suptitle("Recorded: L1 distance from the true frontal view (rendered heads and London)")
    panels = {"pixel": "training faces", "distance": "ten validation faces"}
    for ax, (key, title) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        for row, colour in zip(rows, PALETTE, strict=False):
            for run in results["rows"][row]["runs"].values():
                history = run["folds"][0]["history"]
                thousands = [epoch["epoch"] * faces_per_epoch / 1000 for epoch in history]
                ax.plot(thousands, [epoch[key] for epoch in history], color=colour, label=row)
        ax.set(title=title, xlabel="faces seen (thousands)")
    figure.axes[0].set_ylabel("L1 distance")
    lines = {line.get_label(): line for line in figure.axes[0].lines}
    figure.legend(handles=list(lines.values()), loc="outside right center")
    return figure


def plot_outputs(rows: Sequence[str], face_count: int = 4) -> Figure:
    """Each row's outputs for the same rendered test faces, between the inputs and the targets."""
    images = {}
    for name in ("input", *rows, "truth"):
        strip = np.asarray(Image.open(find_result_file(f"ladder/pictures/{name}.jpg")))
        images[name] = np.stack(np.hsplit(strip, strip.shape[1] // GAN_IMAGE_SIZE))
    images["target"] = images.pop("truth")
    title = "Recorded: four test faces (rendered heads)"
    return plot_examples(images, np.arange(face_count), title)


def plot_effects(effects: Mapping[str, Mapping[str, tuple[float, float]]], title: str) -> Figure:
    """`effects[measure][change]` is a paired difference and the half-width of its interval."""
    figure = Figure((9.5, 3.4), layout="constrained")
    figure.suptitle(title)
    axes: Sequence = figure.subplots(1, len(effects), sharey=True)
    for ax, (measure, changes) in zip(axes, effects.items(), strict=True):
        for index, (mean, half_width) in enumerate(changes.values()):
            colour = BLUE if abs(mean) > half_width else GREY
            ax.errorbar(mean, index, xerr=half_width, fmt="o", color=colour, capsize=3)
            text = f"{mean:+.2f}" if "dB" in measure else f"{mean:+.1f}"
            ax.text(mean, index - 0.24, text, ha="center", size=9, bbox=LABEL_BACKGROUND)
        ax.axvline(0, color=GREY, lw=0.8, zorder=0)
        ax.set_yticks(range(len(changes)), list(changes))
        ax.set(ylim=(len(changes) - 0.6, -0.7), xlabel=measure)
        ax.xaxis.set_major_locator(MaxNLocator(4))
        ax.margins(x=0.15)
    return figure
