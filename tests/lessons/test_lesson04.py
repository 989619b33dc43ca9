import nbformat
import numpy as np
import pytest
import torch

from fercourse import describe_answer, load_result
from fercourse.cells import fill_solutions
from fercourse.lesson04 import figures
from fercourse.saved_answers import load_saved_answers

WRONG_ANSWERS = {
    "face_dataset": [
        (".unsqueeze(0)", "", "channel dimension"),
        ("/ 255", "/ 1", "Divide by 255"),
        ("/ 255", "/ 256", "over 255"),
        ("self.faces.images[index]", "np.ones((48, 48), np.uint8)", "Without `self.`"),
        (".unsqueeze(0)", ".unsqueeze(0).double()", "`torch.float32`"),
        ("return len(self.faces)", "return len(self.faces) - 1", "must return 5"),
        ("image = self.transform(image)", "self.transform(image)", "apply `transform`"),
        ("labels[index]", "labels[0]", "the label must be"),
    ],
    "build_network": [
        (", 7),", ", 7), nn.Softmax(1),", "must output logits"),
        ("bias=False", "bias=True", "`bias=False`"),
        ("nn.InstanceNorm2d(1),", "", "expected 1 `nn.InstanceNorm2d`"),
        ("kernel_size=5", "kernel_size=3", "(16, 1, 5, 5)"),
        ("nn.ReLU(),", "", "the output differs"),
        ("stride=3, padding=1", "stride=3, padding=2", "the output differs"),
    ],
    "cross_entropy": [
        ("return -", "return ", "the sign"),
        (".mean()", ".sum()", "not the sum"),
        ("dim=1", "dim=0", "`dim=1`"),
        (".mean()", ".mean().item()", "with its gradient"),
        ("log_softmax(dim=1)", "softmax(dim=1).log()", "`log_softmax`"),
    ],
    "train_one_epoch": [
        ("model.train()", "pass", "`model.train()`"),
        ("optimizer.zero_grad()", "pass", "gradients accumulate"),
        ("loss.backward()", "pass", "did not change"),
        ("optimizer.step()", "pass", "once per batch"),
        ("loss = loss_function(", "loss = F.cross_entropy(", "Use `loss_function`"),
        ("loss.item() * len(labels)", "loss.item() * 19 / 3", "last batch is smaller"),
        ("loss.item()", "loss", "Python float"),
    ],
    "evaluate_model": [
        ("model.eval()", "pass", "`model.eval()`"),
        ("torch.no_grad()", "torch.enable_grad()", "`with torch.no_grad():`"),
        ("correct_count +=", "correct_count =", "expected the accuracy"),
        (", correct_count / face_count", "", "return a pair"),
    ],
}


def test_wrong_answer_is_rejected(lesson, wrong_answer):
    lesson.assert_rejected(*wrong_answer)


def test_dataset_may_assume_the_stated_image_size(lesson):
    verdict = lesson.evaluate_edited("face_dataset", ".unsqueeze(0)", ".view(1, 48, 48)")
    assert verdict.status == "correct"


def test_gradients_may_be_cleared_after_the_step(lesson):
    calls = ["optimizer.zero_grad()", "loss.backward()", "optimizer.step()"]
    old, new = ("\n        ".join(order) for order in (calls, calls[1:] + calls[:1]))
    assert lesson.evaluate_edited("train_one_epoch", old, new).status == "correct"


def test_transform_keeps_the_shape_and_produces_all_50_variants(lesson):
    transform, image = lesson.load_definitions()["shift_and_flip"], torch.rand(1, 48, 48)
    torch.manual_seed(0)
    variants = torch.stack([transform(image) for _ in range(600)])
    assert variants.unique(dim=0).shape == (50, 1, 48, 48)


@pytest.mark.parametrize(("learning_rate", "loss"), [(0.5, "0."), (1.0, "1."), (1.1, "18.")])
def test_descent_caption_gives_the_final_loss(learning_rate, loss):
    assert figures.plot_descent(learning_rate)[1].endswith(f"is {loss}")


def test_schedule_figure_agrees_with_the_prose():
    legend = figures.plot_schedules(250, 8).axes[1].get_legend()
    assert legend.texts[0].get_text() == "99% by epoch 54"


def test_solved_loop_trains_the_densenet_saved_in_lesson_03(lesson, tmp_path):
    path = tmp_path / "03_dense_blocks.ipynb"
    nbformat.write(fill_solutions(nbformat.read(lesson.path.with_name(path.name), 4)), path)
    network_class, names = load_saved_answers(path)["dense_net"], lesson.load_definitions()
    assert describe_answer(network_class) == "your DenseNet"

    torch.manual_seed(0)
    model = network_class(growth=16, depths=(1, 2, 2, 2))
    images = torch.stack([names["crop_and_halve"](image) for image in torch.rand(7, 1, 48, 48)])
    optimizer = torch.optim.AdamW(model.parameters(), 0.01)
    for _ in range(10):
        _, accuracy = names["train_one_epoch"](
            model, [(images, torch.arange(7))], names["compute_cross_entropy"], optimizer
        )
    assert accuracy == 1


def test_stored_densenet_run_is_in_the_stated_ranges(lesson):
    assert 65 <= lesson.get_number(r"DSC-DenseNet: training accuracy (\d+)") <= 85
    assert 45 <= lesson.get_number(r"DSC-DenseNet: .* validation accuracy (\d+)") <= 65


def test_recorded_runs_support_the_prose():
    paper, quick = (load_result(f"{name}-recipe/record")["history"] for name in ("paper", "quick"))
    val_losses = [row["val_loss"] for row in paper]
    assert len(paper) == 48
    assert 17 <= np.argmin(val_losses) + 1 <= 30
    assert val_losses[-1] > min(val_losses) + 0.1
    assert paper[4]["val_accuracy"] < quick[-1]["val_accuracy"] < paper[-1]["val_accuracy"]
