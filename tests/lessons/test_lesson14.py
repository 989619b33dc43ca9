"""Lesson 14: its checks, and the claims in its prose."""

from functools import partial

import numpy as np
import pytest
import torch

from fercourse import load_result
from fercourse.lesson14 import figures, ladder, reference
from ferlib.models.gan.inference import to_rgb_batch
from ferlib.report.image_quality import compute_psnr, compute_ssim

WRONG_ANSWERS = {
    "pipeline": [
        ("(classifier, generated)", "(classifier, crops)", "not the input"),
        ("torch.no_grad()", "torch.enable_grad()", "`torch.no_grad()`"),
        ("torch.tensor(landmarks)", "torch.tensor(landmarks) / 128", "in pixels"),
        ("(classifier, generated)", "(classifier, generated).argmax(1)", "seven probabilities"),
        ("return generated, ", "return ", "return two values"),
    ],
    "error_sources": [
        ("(is_wrong & is_target_wrong)", "is_target_wrong", "only faces that the pipeline"),
        ("target_predictions != labels", "target_predictions == labels", "wrong order"),
        ("target_predictions != labels", "target_predictions == predictions", "both be wrong"),
    ],
    "psnr": [
        ("images.astype(float) - targets", "images - targets", "wraps around"),
        ("images.astype(float) - targets", "(images - targets).astype(float)", "wraps around"),
        ("np.log10", "np.log", "base-10"),
        ("axis=(1, 2, 3)", "", "one value per image"),
        ("255**2", "255", "255**2"),
    ],
    "ssim_map": [
        ("2 * covariance", "covariance", "identical images"),
        ("luminance * structure", "structure", "luminance factor"),
        ("0.03**2", "0.03", "`c2 = 0.03**2`"),
        ("2 * covariance", "2 * covariance.abs()", "can be negative"),
        ("luminance * structure", "(luminance * structure).mean()", "shape"),
    ],
}


def test_wrong_answer_is_rejected(lesson, wrong_answer):
    lesson.assert_rejected(*wrong_answer)


def test_metrics_match_the_library():
    rng = np.random.default_rng(0)
    targets = (
        rng.integers(0, 200, (3, 20, 20, 3), np.uint8).repeat(7, 1).repeat(7, 2)[:, :128, :128]
    )
    images = targets + rng.integers(0, 40, targets.shape, np.uint8)
    ssim_map = reference.compute_ssim_map(to_rgb_batch(images), to_rgb_batch(targets))
    assert ssim_map.mean((1, 2, 3)).numpy() == pytest.approx(
        compute_ssim(images, targets), abs=3e-3
    )
    assert reference.compute_psnr(images, targets) == pytest.approx(compute_psnr(images, targets))


def test_worked_ssim_example():
    window = torch.randn(1, 1, 7, 7, generator=torch.Generator().manual_seed(0))
    window = 0.5 + 0.1 * (window - window.mean()) / window.std(correction=0)
    for changed, expected in [(window + 0.1, 0.98), (torch.full_like(window, 0.5), 0.08)]:
        assert reference.compute_ssim_map(window, changed).item() == pytest.approx(
            expected, abs=5e-3
        )


def test_stored_run_is_in_the_stated_ranges(lesson):
    plain, warp, ld_gan, multiview = (float(row[1]) for row in lesson.get_table("Turned faces"))
    assert ld_gan >= plain + 25 and ld_gan >= warp + 10 and abs(ld_gan - multiview) <= 10
    rows = [[float(cell.rstrip("%")) for cell in row[1:]] for row in lesson.get_table("Three met")]
    *_, generated, wrong_person, no_expression = rows
    assert abs(wrong_person[0] - generated[0]) <= 12 and no_expression[0] <= 50
    assert all(no_expression[column] == max(row[column] for row in rows) for column in (1, 2))
    head, pipeline = (lesson.get_number(rf"{name}: +(\d+)%") for name in ("alone", "pipeline"))
    assert abs(head - pipeline) <= 10


@pytest.mark.parametrize("data", figures.DATA_SETS)
def test_recorded_scores_match_the_prose(data):
    systems = list(figures.load_recorded_views(data).values())
    plain, warp, ld_gan, all_views, multiview, both = (views["±90"] for views in systems)
    assert ld_gan["mean_recall_interval"][0] > plain["mean_recall_interval"][1]
    assert all_views["mean_recall"] > (plain["mean_recall"] + ld_gan["mean_recall"]) / 2
    assert both["mean_recall"] <= multiview["mean_recall_interval"][1]
    warp_gain = systems[1]["turned"]["accuracy"] - systems[0]["turned"]["accuracy"]
    assert (warp_gain > 0.02) == (data == "rendered heads")
    assert ld_gan["closeness"]["psnr"] > warp["closeness"]["psnr"]


def test_recorded_preservation_matches_the_prose():
    scores = load_result("ld-gan/preservation")["scores"]

    def get_scores(data, group, key):
        return (scores[name][data][group][key] for name in ("warp", "ld-gan", "ld-gan-warp"))

    for key in ("expression_kept", "nearest_to_own_photo"):
        _, ld_gan, combined = get_scores("FER2013", "all", key)
        assert combined > ld_gan + 0.3
        warp, _, combined = get_scores("FER2013", "yaw over 20", key)
        assert combined <= warp
        warp, ld_gan, combined = get_scores("London", "±45", key)
        assert abs(combined - max(warp, ld_gan)) < 0.1
        _, ld_gan, combined = get_scores("London", "±90", key)
        assert combined <= ld_gan


def test_recorded_ladder_matches_the_prose():
    results = ladder.load_ladder()

    def compare(data, metric="accuracy"):
        return [ladder.compare_rows(results, *r, data, metric) for r in ladder.CHANGES.values()]

    l1, global_only, local, expression, others, in_ours = compare(ladder.RENDERED)
    assert l1[0] > l1[1] and abs(global_only[0]) < global_only[1] and 2 < local[0] < 10
    assert min(l1[0], expression[0], others[0]) > 10 and local[0] < local[1]
    with_local, without_local = (
        ladder.get_scores(results, row, ladder.RENDERED).mean(1) for row in ("paper", "global")
    )
    assert (with_local > without_local).tolist() == [True, True] and round(np.ptp(with_local)) == 6
    assert in_ours[0] < 0
    l1, _, local, expression, *_ = compare(ladder.LONDON)
    assert l1[0] >= ladder.compare_rows(results, "paper", "frontal", ladder.LONDON)[0] > 0
    assert abs(local[0]) < local[1] and expression[0] < expression[1]
    assert all(compare(ladder.RENDERED, metric)[1][0] < 0 for metric in ("psnr", "ssim"))
    for metric in ("accuracy", "psnr", "ssim"):
        means = {
            row: ladder.get_scores(results, row, ladder.RENDERED, metric).mean()
            for row in results["rows"]
        }
        assert max(means, key=means.get) == "no-discriminator"
    for sharp, blurred in [("global", "l1"), ("ld-gan", "no-discriminator")]:
        sharpness = partial(ladder.get_closeness, results, data=ladder.RENDERED, metric="sharpness")
        assert sharpness(sharp) > sharpness(blurred) + 0.2


def test_recorded_ladder_curves_level_off():
    rows = ladder.load_ladder()["rows"]
    for name in rows.keys() - {"frontal"}:
        for run in rows[name]["runs"].values():
            losses = [epoch["pixel"] for epoch in run["folds"][0]["history"]]
            assert np.ptp(losses[-5:]) < 0.1 * np.ptp(losses)


def test_rows_are_paired_over_the_seeds_that_both_have():
    def make_row(*seeds):
        runs = ({"scores": {"set": {"by_person": {"turned": {"accuracy": s}}}}} for s in seeds)
        return {"runs": dict(enumerate(runs))}

    results = {"rows": {"a": make_row([0.5, 0.7], [0.0, 0.0]), "b": make_row([0.4, 0.6])}}
    assert ladder.compare_rows(results, "a", "b", "set") == pytest.approx((10, 0), abs=1e-6)
