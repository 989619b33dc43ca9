"""Results as Markdown tables, for the terminal, the lessons and the docs."""

from collections.abc import Sequence

import numpy as np

from ferlib.report.paired import compute_seed_interval, unpack_correctness

VIEWS = ("0", "±45", "±90")


def format_score(scores: dict, name: str = "accuracy") -> str:
    """A score and its confidence interval in percent, such as "71.4 (69.9–72.8)"."""
    interval = scores[f"{name}_interval"]
    spread = "" if interval is None else f" ({100 * interval[0]:.1f}–{100 * interval[1]:.1f})"
    return f"{100 * scores[name]:.1f}{spread}"


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header. Columns are padded, so it is legible as plain text too."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    header, *body = ([cell.ljust(n) for cell, n in zip(row, widths, strict=True)] for row in rows)
    lines = (header, ["-" * n for n in widths], *body)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def format_seeds(summaries: Sequence[dict], unit_scores: Sequence) -> str:
    """The accuracy of one seed or more. With several, the interval includes the seed variance."""
    if len(summaries) == 1 or min(map(len, unit_scores)) < 2:
        return format_score(summaries[0])
    mean, radius = compute_seed_interval(np.array(unit_scores))
    interval = max(mean - radius, 0), min(mean + radius, 1)
    return format_score({"accuracy": mean, "accuracy_interval": interval})


def get_subject_scores(
    results: dict, data: str, row: str, view: str, metric: str = "accuracy"
) -> list[list[float]]:
    """For each seed of an experiment's row, each test subject's score. Format 1 has none."""
    scores = (run["scores"][data] for run in results["rows"][row]["runs"].values())
    return [each["by_person"][view][metric] if "by_person" in each else [] for each in scores]


def tabulate_experiment(results: dict, data: str) -> list[list[str]]:
    """Accuracy by view on the set named `data`, and the image quality of its turned faces."""
    formats = {"psnr": ".2f", "ssim": ".3f", "sharpness": ".2f", "same_person": ".0%"}
    view_titles = [f"{view}°" for view in VIEWS]
    table = [["Route", "Seeds", *view_titles, "PSNR", "SSIM", "Sharpness", "Same person"]]
    for name, row in results["rows"].items():
        runs = [run["scores"][data]["views"] for run in row["runs"].values()]
        cells = [row["title"], str(len(runs))]
        for view in VIEWS:
            summaries = [run[view] for run in runs if view in run]
            by_subject = get_subject_scores(results, data, name, view)
            cells.append(format_seeds(summaries, by_subject) if summaries else "")
        metrics = [run["turned"]["closeness"] for run in runs]
        for key, specification in formats.items():  # format 1 has no PSNR or SSIM
            values = [each[key] for each in metrics if key in each]
            cells.append(format(np.mean(values), specification) if values else "")
        table.append(cells)
    return table


def format_experiment(results: dict, data: str) -> str:
    return format_table(tabulate_experiment(results, data))


def format_comparison(results: dict, part: str = "test") -> str:
    """A line for each row of `ferlib compare`, with its scores on `part` averaged over seeds."""
    table = [
        ["Network", "Seeds", "Parameters", "MACs", "ms a face", "Accuracy", "Balanced accuracy"]
    ]
    for row in results["rows"].values():
        runs = list(row["runs"].values())
        model, summaries = runs[0]["model"], [run[part] for run in runs]
        size = f"{model['parameters'] / 1e6:.2f}M", f"{model['macs'] / 1e6:.0f}M"
        latency = f"{min(run['milliseconds'] for run in runs):.1f}"
        accuracy = format_seeds(summaries, [unpack_correctness(run, part) for run in runs])
        balanced_accuracy = f"{100 * np.mean([each['mean_recall'] for each in summaries]):.1f}"
        table.append([row["title"], str(len(runs)), *size, latency, accuracy, balanced_accuracy])
    return format_table(table)
