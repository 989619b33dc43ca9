"""Lesson 12: its checks, the claims in its prose, and the loading of saved answers."""

import nbformat
import pytest

from fercourse import describe_answer
from fercourse.cells import fill_solutions
from fercourse.saved_answers import load_saved_answers

WRONG_ANSWERS = {
    "sample_labels": [
        ("(0.8, 1.0)", "(0.9, 1.0)", "must cover 0.8 to 1"),
        ("(high - low) *", "high *", "must cover"),
        ("torch.rand_like(logits)", "torch.rand(1).expand_as(logits)", "separate random label"),
        ("float(is_real)", "float(not is_real)", "real is 1"),
    ],
    "discriminator_loss": [
        ("True), (generated, False", "False), (generated, True", "labels are swapped"),
        ("recipe.get_discriminator_weight(name) * ", "", "its discriminator's weight"),
        ("recipe.smooth_labels", "False", "pass `recipe.smooth_labels`"),
    ],
    "generator_loss": [
        ("F.l1_loss", "F.mse_loss", "the pixel term"),
        ("compute_symmetry_loss(generated)", "compute_symmetry_loss(target)", "the symmetry term"),
        ("torch.ones_like", "torch.zeros_like", "labels of exactly 1"),
        ("discriminator(generated)", "discriminator(generated.detach())", "Do not detach"),
    ],
    "train_step": [
        ("generated.detach()", "generated", "detach the generated faces"),
        ("count = recipe.discriminator_steps", "count = 2", "the updates must be"),
        ('optimizers["discriminators"].zero_grad()', "pass", "discriminators differs"),
        ('optimizers["generator"].zero_grad()', "pass", "generator differs"),
        ("loss.item()", "loss", "as a float"),
    ],
}


def test_wrong_answer_is_rejected(lesson, wrong_answer):
    lesson.assert_rejected(*wrong_answer)


@pytest.mark.parametrize(
    ("old", "new", "owner"),
    [("", "", "your"), (">= 4", "> 4", "the reference"), (">= 4", ">= (", "the reference")],
)
def test_only_correct_saved_answers_are_loaded(lesson, tmp_path, old, new, owner):
    name = "11_ld_gan_parts.ipynb"
    notebook = fill_solutions(nbformat.read(lesson.path.with_name(name), as_version=4))
    for cell in notebook.cells:
        cell.source = cell.source.replace(old, new)
    nbformat.write(notebook, tmp_path / name)
    answers = load_saved_answers(tmp_path / name)
    assert describe_answer(answers["ld_gan"]) == "your LDGAN"
    assert describe_answer(answers["discriminator"]) == f"{owner} Discriminator"


def test_saved_step_is_loaded_unless_the_notebook_is_missing(lesson, tmp_path):
    path = tmp_path / lesson.path.name
    assert describe_answer(load_saved_answers(path)["train_step"]) == "the reference train_step"
    nbformat.write(fill_solutions(lesson.notebook), path)
    assert describe_answer(load_saved_answers(path)["train_step"]) == "your train_step"


def test_stored_run_beats_every_baseline(lesson):
    distance = lesson.get_number(r"validation distance: ([\d.]+)")
    assert 0.10 <= distance <= 0.125
    assert all(distance < float(row[1]) for row in lesson.get_table("Baselines"))


def test_adversarial_loss_raises_sharpness_without_improving_distance(lesson):
    control, *adversarial, _ = (list(map(float, row[1:])) for row in lesson.get_table("Validation"))
    for distance, sharpness in adversarial:
        assert 0.10 <= distance <= 0.125
        assert distance >= control[0] - 0.002
        assert sharpness > 1.1 * control[1]


def test_smooth_labels_bound_the_logits(lesson):
    def get_value(labels, name):
        return lesson.get_number(rf"{labels} labels:.*?{name} (-?[\d.]+)")

    assert get_value("smooth", "real") == pytest.approx(2.2, abs=0.7)
    assert get_value("smooth", "generated") == pytest.approx(-2.9, abs=0.7)
    assert get_value("hard", "real") > 5
    assert get_value("hard", "gradient") > get_value("smooth", "gradient")
