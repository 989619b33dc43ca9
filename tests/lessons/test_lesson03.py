"""Lesson 03: its checks, and the claims in its prose."""

import pytest
import torch

from fercourse.lesson03.figures import count_stage_costs
from ferlib import load_model

WRONG_ANSWERS = {
    "dense_layer": [
        ("F.relu(self.norm(x))", "self.norm(x)", "ReLU is missing"),
        ("F.relu(self.norm(x))", "self.norm(F.relu(x))", "in that order"),
        ("BatchNorm2d(in_channels)", "BatchNorm2d(growth)", "`norm.weight` must be"),
        ("self.norm", "self.bn", "no `norm.weight`"),
    ],
    "residual_block": [
        ("x + layer(x)", "layer(x)", "plain block"),
        ("x = x + layer(x)", "x += layer(x)", "in place"),
        ("x + layer(x)", "torch.cat([x, layer(x)], 1)", "do not concatenate"),
        ("nn.ModuleList(", "list(", "nn.ModuleList"),
        (
            "DenseLayer(channels, channels) for _ in range(depth)",
            "[DenseLayer(channels, channels)] * depth",
            "one layer several times",
        ),
    ],
    "dense_block": [
        ("dim=1", "dim=0", "along `dim=1`"),
        ("[x, layer(x)]", "[layer(x), x]", "existing channels first"),
        (" + index * growth", "", "layers.1.norm.weight"),
        ("in_channels + depth * growth", "depth * growth", "`self.out_channels`"),
        ("return x", "return x.detach()", "Do not detach"),
    ],
    "dense_net": [
        (", bias=False", "", "unexpected `stem.bias`"),
        ("self.standardise(x)", "x", "apply `self.standardise`"),
        ("self.head(x)", "self.head(x).softmax(1)", "return logits"),
        ("4 * growth, 8 * growth", "128, 256", "with `growth=4`"),
        ("[None, ", "[4 * growth, ", "Transition 1 only pools"),
        ("padding=1, ", "", "`padding=1`"),
    ],
    "block_parameters": [
        ("2 + 9", "9", "two parameters per input channel"),
        ("2 + 9", "4 + 9", "are not parameters"),
        ("index * growth", "(index + 1) * growth", "the first layer"),
        ("9 + growth", "9 * growth", "standard convolutions"),
        ("return ", "", "`return` missing"),
    ],
}


def test_wrong_answer_is_rejected(lesson, wrong_answer):
    lesson.assert_rejected(*wrong_answer)


@torch.no_grad()
def test_shipped_weights_load_into_the_solution(lesson):
    model, shipped_model = lesson.load_definitions()["DenseNet"](), load_model("dsc-densenet")
    model.load_state_dict(shipped_model.state_dict())
    images = torch.rand(2, 1, 48, 48, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(model.eval()(images), shipped_model.eval()(images))


def test_gradient_vanishes_only_in_a_plain_block_without_batch_norm(lesson):
    names = lesson.load_definitions()
    torch.manual_seed(0)

    def measure_ratio(name, batch_norm, *options):
        gradients = names["measure_gradients"](names[name](24, 20, *options), batch_norm)
        return gradients[0] / gradients[-1]

    assert 1e-14 < measure_ratio("PlainBlock", False) < 1e-10
    assert measure_ratio("PlainBlock", True) > 2
    assert 0.5 < measure_ratio("ResidualBlock", False) < 3
    assert 0.5 < measure_ratio("DenseBlock", False, 2) < 3


def test_stored_run_is_in_the_stated_ranges(lesson):
    losses = [float(row[-1]) for row in lesson.get_table("Training loss")]
    assert 1.6 <= losses.pop(1) <= 1.9
    assert all(1.0 <= loss <= 1.5 for loss in losses)
    assert 35 <= lesson.get_number(r"validation accuracy: (\d+)%") <= 65


def test_stage_costs_match_the_prose():
    costs = count_stage_costs(32, "separable")
    totals = sum(costs.values())
    assert totals.tolist() == [523_975, 116_627_456]
    assert costs["block 4"] / totals == pytest.approx([0.24, 0.04], abs=0.005)
    assert costs["block 1"] / totals == pytest.approx([0.02, 0.16], abs=0.005)
    assert (costs["transition 2"] + costs["transition 3"])[1] > totals[1] / 3
