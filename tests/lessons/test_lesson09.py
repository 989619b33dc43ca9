"""Lesson 09: wrong answers are diagnosed, and the stored run supports the prose."""

import numpy as np
import torch

from fercourse import load_result
from fercourse.lesson09 import figures
from ferlib import heads

VIEWS = "np.round(yaws / step).astype(int) * step"
RATE = "other_rows[:, is_london_class].sum() / other_rows.sum()"
WRONG_ANSWERS = {
    "rotate_points": [
        ("np.radians(yaw)", "yaw", "radians"),
        ("x * cos + z * sin", "x * cos - z * sin", "other way"),
        ("x * cos + z * sin", "x * cos", "both terms"),
        ("z * cos - x * sin", "z", "new z"),
        (", y, z *", ", y * cos, z *", "height"),
        ("sin])", "sin], axis=1)", "three rows"),
        ("    return", "    x *= cos\n    return", "leave `points`"),
    ],
    "accuracy_by_view": [
        (VIEWS, "yaws", "round each"),
        ("yaws / step", "abs(yaws) / step", "keep the sign"),
        (" * step", "", "in degrees"),
        ("np.round(", "np.floor(", "nearest view"),
        (VIEWS, VIEWS.replace("step", "45"), "`step=30`"),
        (".mean()", ".sum()", "from 0 to 1"),
        ("is_correct[views == view]", "is_correct", "only that view"),
    ],
    "source_columns": [
        ("torch.deg2rad(yaws)", "yaws", "in degrees"),
        ("- torch.deg2rad", "+ torch.deg2rad", "subtract the yaw"),
        (".clamp(-torch.pi / 2, torch.pi / 2)", "", "back of the cylinder"),
        ("torch.asin(columns)", "columns", "its own source"),
    ],
    "shortcut_rate": [
        (" / other_rows.sum()", "", "the count"),
        ("other_rows.sum()", "matrix.sum()", "not by all faces"),
        ("matrix[~", "matrix.T[~", "swapped"),
        ("matrix[~is_london_class]", "matrix", "leave out"),
        (RATE, f"({RATE.replace('sum()', 'sum(1)')}).mean()", "pool"),
        ('"neutral"', '"surprise"', "neutral is 6"),
    ],
}


def test_wrong_answer_is_rejected(lesson, wrong_answer):
    lesson.assert_rejected(*wrong_answer)


def test_cylinder_moves_the_centre_line_by_the_sine_of_the_yaw(lesson):
    images = torch.zeros(3, 1, 41, 41)
    images[..., 20] = 1
    turned = lesson.load_definitions()["turn_cylinder"](images, torch.tensor([0.0, 30, -30]))
    assert turned[:, 0, 7].argmax(1).tolist() == [20, 30, 10]


def test_affine_warp_moves_the_image_as_it_moves_points():
    frame = heads.render(size=32)
    figure = figures.plot_affine_warp(frame, frame, np.array([[1.0, 0], [0, 1], [5, 0]]))
    assert np.array_equal(figure.axes[1].images[0].get_array()[:, 5:], frame.image[:, :-5])


def test_stored_run_is_in_the_stated_ranges(lesson):
    baseline, cylinder, pose, all_views = (
        [float(value.rstrip("%")) for value in row[1:4]]
        for row in lesson.get_table("Validation accuracy")
    )
    assert all(65 <= run[0] <= 85 for run in (baseline, cylinder, pose, all_views))
    assert baseline[2] < 25
    assert cylinder[1] > baseline[1]
    assert pose[2] > cylinder[2] > baseline[2]
    assert all_views[2] > max(pose[2], cylinder[2]) + 10
    assert 40 <= all_views[2] <= 65


def test_recorded_sources_match_the_prose():
    rows = load_result("sources/scores")["rows"]

    def get_gains(group):
        scores = {name: row["scores"][group]["accuracy"] for name, row in rows.items()}
        return {name: scores[name] - scores["none"] for name in ("london", "renders", "turned")}

    london, rendered = get_gains("London 90"), get_gains("Rendered 90")
    assert (max(london, key=london.get), max(rendered, key=rendered.get)) == ("london", "renders")
    assert london["turned"] > london["london"] / 2
    assert all(0 < gain < 0.1 for gain in get_gains("CMU side").values())
    lows, highs = zip(
        *(row["scores"]["CMU side"]["mean_recall_interval"] for row in rows.values()), strict=True
    )
    assert max(lows) < min(highs)
