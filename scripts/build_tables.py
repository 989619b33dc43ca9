"""Rewrite the tables in docs/results.md from data/results/: python scripts/build_tables.py

A table stands between the lines `<!-- table NAME -->` and `<!-- end -->`.
"""

import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from fercourse.lesson09.figures import SOURCE_TITLES
from fercourse.lesson14 import ladder
from ferlib.report.tables import format_score, format_table, tabulate_experiment

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/results.md"
VIEWS = ("-90", "-45", "0", "45", "90", "±45", "±90")
ROUTES = {
    "`dsc-densenet`": "dsc-densenet/{}",
    "`multiview`": "multiview/{}",
    "`frontal`": "frontal/{}",
    "3D warp, then `frontal`": "warp/{}-frontal",
    "`ld-gan`, then `frontal`": "ld-gan/{}-frontal",
    "`ld-gan-warp`, then `frontal`": "ld-gan-warp/{}-frontal",
    "`ld-gan`, then `multiview`": "ld-gan/{}-multiview",
}
FRONTALISERS = {"warp": "3D warp", "ld-gan": "`ld-gan`", "ld-gan-warp": "`ld-gan-warp`"}
STAGES = {"multiview-4": "Before the last stage", "multiview": "`multiview`"}
FER2013_RUNS = (
    "dsc-densenet",
    "dsc-densenet-small",
    "lwcnn",
    "tiny",
    "paper-recipe",
    "quick-recipe",
)


def load_record(name: str) -> dict:
    return json.loads((ROOT / "data/results" / f"{name}.json").read_text(encoding="utf-8"))


def build_views(source: str) -> list[list[str]]:
    table = [["Route", *(f"{view}°" for view in VIEWS)]]
    for title, name in ROUTES.items():
        views = load_record(name.format(source))["views"]
        table.append([title, *(format_score(views[view]) for view in VIEWS)])
    return table


def build_image_quality() -> list[list[str]]:
    formats = {
        "psnr": ".1f",
        "ssim": ".3f",
        "distance": ".3f",
        "skin": ".3f",
        "sharpness": ".2f",
        "same_person": ".0%",
    }
    table = [["Turned faces", "PSNR", "SSIM", "Distance", "Skin", "Sharpness", "Same person"]]
    for source, title in (("rendered", "Rendered"), ("london", "London")):
        for name, route in FRONTALISERS.items():
            metrics = load_record(f"{name}/{source}-frontal")["views"]["turned"]["closeness"]
            table.append(
                [
                    f"{title}, {route}",
                    *(format(metrics[key], spec) for key, spec in formats.items()),
                ]
            )
    return table


def build_preservation() -> list[list[str]]:
    scores, routes = load_record("ld-gan/preservation")["scores"], ("input", *FRONTALISERS)
    table = [["Photos", "Faces", "Unchanged", *FRONTALISERS.values()]]
    for source, groups in scores["input"].items():
        for group, row in groups.items():
            rows = (scores[route][source][group] for route in routes)
            cells = (f"{r['expression_kept']:.0%} / {r['nearest_to_own_photo']:.0%}" for r in rows)
            table.append([f"{source}, {group}", str(row["count"]), *cells])
    return table


def build_sources(record: str, titles: dict[str, str]) -> list[list[str]]:
    rows = load_record(record)["rows"]
    metrics = dict.fromkeys(
        ("FER+", "London 0", "London 45", "London 90", "Rendered 90"), "accuracy"
    )
    metrics |= dict.fromkeys(("CMU straight", "CMU side"), "mean_recall")
    table = [["Training data", *(re.sub(r"(\d+)$", r"\1°", group) for group in metrics)]]
    for name, title in titles.items():
        scores = rows[name]["scores"]
        table.append([title, *(format_score(scores[group], key) for group, key in metrics.items())])
    return table


def build_ferplus() -> list[list[str]]:
    scores = load_record("multiview/test")["all"]
    error = f"{scores['calibration_error']:.3f}"
    return [
        ["Faces", "Accuracy", "Balanced accuracy", "Expected calibration error"],
        [f"{scores['faces']:,}", format_score(scores), format_score(scores, "mean_recall"), error],
    ]


def build_recalls() -> list[list[str]]:
    profiles, checks = load_record("multiview/rendered"), load_record("multiview/checks")
    groups = checks["models"]["multiview"]
    rows = {
        "Rendered, ±90°": profiles["views"]["±90"],
        "FER+ test, most-turned tenth": groups["turned"],
        "FER+ test, the rest": groups["rest"],
    }
    table = [["Correct", *load_record("multiview/test")["class_names"]]]
    for title, scores in rows.items():
        table.append([title, *(f"{row[i]}/{sum(row)}" for i, row in enumerate(scores["matrix"]))])
    return table


def build_skin_tones() -> list[list[str]]:
    bands = load_record("multiview/checks")["skin_tones"]["bands"]
    return [
        ["Rendered skin tone", "Lightest third", "Middle", "Darkest third"],
        ["People", *(str(band["people"]) for band in bands)],
        ["Accuracy over all views", *map(format_score, bands)],
    ]


def build_fer2013() -> list[list[str]]:
    table = [
        [
            "Run",
            "Parameters",
            "MACs",
            "PublicTest",
            "PrivateTest",
            "Balanced",
            "Without copies",
            "Balanced, without copies",
        ]
    ]
    for name in FER2013_RUNS:
        record, val, test = (load_record(f"{name}/{part}") for part in ("record", "val", "test"))
        cells = [
            f"`{name}`",
            f"{record['model']['parameters']:,}",
            f"{record['model']['macs'] / 1e6:.1f}M",
        ]
        cells.append(f"{100 * val['all']['accuracy']:.1f}")
        for faces in ("all", "unseen"):
            cells += [format_score(test[faces]), format_score(test[faces], "mean_recall")]
        table.append(cells)
    return table


def build_ladder(data: str) -> list[list[str]]:
    return tabulate_experiment(ladder.load_ladder(), data)


def build_effects() -> list[list[str]]:
    results, table = ladder.load_ladder(), [["Change", *ladder.MEASURES, "SSIM, rendered"]]
    measures = [*ladder.MEASURES.values(), (ladder.RENDERED, "ssim")]
    for title, rows in ladder.CHANGES.items():
        cells = [title]
        for data, metric in measures:
            mean, half_width = ladder.compare_rows(results, *rows, data, metric)
            digits = {"accuracy": 1, "psnr": 2, "ssim": 3}[metric]
            cells.append(f"{mean:+.{digits}f} ± {half_width:.{digits}f}")
        table.append(cells)
    return table


TABLES: dict[str, Callable[[], list[list[str]]]] = {
    "london": partial(build_views, "london"),
    "rendered": partial(build_views, "rendered"),
    "image-quality": build_image_quality,
    "preservation": build_preservation,
    "sources": partial(build_sources, "sources/scores", SOURCE_TITLES),
    "stages": partial(build_sources, "multiview/last-stage", STAGES),
    "ferplus": build_ferplus,
    "recalls": build_recalls,
    "skin-tones": build_skin_tones,
    "fer2013": build_fer2013,
    "ladder-rendered": partial(build_ladder, ladder.RENDERED),
    "ladder-london": partial(build_ladder, ladder.LONDON),
    "ladder-effects": build_effects,
}


def fill_tables(page: str) -> str:
    def replace_table(match: re.Match) -> str:
        return f"<!-- table {match[1]} -->\n\n{format_table(TABLES[match[1]]())}\n\n<!-- end -->"

    return re.sub(r"<!-- table (\S+) -->.*?<!-- end -->", replace_table, page, flags=re.DOTALL)


if __name__ == "__main__":
    PAGE.write_text(fill_tables(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
