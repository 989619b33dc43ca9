"""Checks for the exercises of lesson 03."""

from typing import Any

import torch
from torch import Tensor, nn

from fercourse.exercises import (
    CheckError,
    copy_weights,
    exercise,
    is_close,
    require,
    require_number,
    require_tensor,
)
from fercourse.lesson03 import reference
from ferlib.models import DenseBlock, DenseLayer, DenseNet, count_parameters


def _run_block(block: nn.Module, expected: nn.Module, x: Tensor, shape_advice: str) -> Tensor:
    """Give `block` the weights of `expected`, and return its output for `x`."""
    layers: Any = getattr(block, "layers", None)
    require(
        isinstance(layers, nn.ModuleList | nn.Sequential),
        "store the layers in `self.layers` as an `nn.ModuleList`, or PyTorch will not find them.",
    )
    require(
        len(list(layers.children())) == len(layers),
        "`self.layers` holds one layer several times, so its weights are shared. Create a new "
        "`DenseLayer` for each entry.",
    )
    copy_weights(expected, block)
    require(
        getattr(block, "out_channels", None) == expected.out_channels,
        f"set `self.out_channels` to the number of output channels, here {expected.out_channels}.",
    )
    try:
        output = block(x.clone().requires_grad_().clone())
    except RuntimeError as error:
        raise CheckError(f"{shape_advice} PyTorch reports: {error}") from error
    return require_tensor(output, expected(x).shape, "the block's output")


def _require_gradient(output: Tensor) -> None:
    try:
        output.sum().backward()
    except RuntimeError as error:
        raise CheckError(
            "the values are right, but `backward` fails. Do not detach `x` or change it in place "
            "with `+=`: the layer needs its input to compute gradients."
        ) from error


@exercise(DenseLayer)
def dense_layer(answer: Any) -> str:
    for in_channels, growth in [(6, 4), (3, 5)]:
        layer, expected = answer(in_channels, growth), DenseLayer(in_channels, growth)
        nn.init.normal_(expected.norm.bias)
        copy_weights(expected, layer)
        x = torch.randn(2, in_channels, 8, 8)
        layer_input = x.clone()
        output = require_tensor(layer(layer_input), (2, growth, 8, 8), "the layer's output")
        require(not is_close(output, expected.conv(expected.norm(x))), "the ReLU is missing.")
        require(
            is_close(output, expected(x)), "apply batch norm, ReLU, convolution, in that order."
        )
        require(torch.equal(layer_input, x), "leave the input unchanged: later layers also use it.")
    return "with the same weights, your layer and ferlib's give the same output."


@exercise(reference.ResidualBlock)
def residual_block(answer: Any) -> str:
    for channels, depth in [(4, 3), (3, 2)]:
        expected, x = reference.ResidualBlock(channels, depth), torch.randn(2, channels, 8, 8)
        advice = "the shapes do not match in `forward`. Add the tensors; do not concatenate them."
        output = _run_block(answer(channels, depth), expected, x, advice)
        plain_output = nn.Sequential(*expected.layers)(x)
        require(
            not is_close(output, plain_output), "this is a plain block: add each layer's input."
        )
        require(
            not is_close(output, x + plain_output),
            "you have one skip connection around the whole block. Each layer needs its own.",
        )
        require(is_close(output, expected(x)), "each step should compute `x + layer(x)`.")
        _require_gradient(output)
    return "each layer adds its output to its input."


@exercise(DenseBlock)
def dense_block(answer: Any) -> str:
    for in_channels, depth, growth in [(6, 3, 4), (5, 2, 3)]:
        expected, x = DenseBlock(in_channels, depth, growth), torch.randn(2, in_channels, 8, 8)
        advice = "the shapes do not match in `forward`. Concatenate along `dim=1`, the channels."
        output = _run_block(answer(in_channels, depth, growth), expected, x, advice)
        require(
            torch.equal(output[:, :in_channels], x),
            "keep the existing channels first, and leave them unchanged.",
        )
        require(is_close(output, expected(x)), "append each layer's output without changing it.")
        _require_gradient(output)
    return "with the same weights, your block and ferlib's give the same output."


@exercise(DenseNet)
def dense_net(answer: Any) -> str:
    for growth, depths in [(4, (3, 2, 1, 2)), (3, (1, 2, 2, 1))]:
        model, expected = answer(growth=growth, depths=depths), DenseNet(growth, depths=depths)
        try:
            copy_weights(expected, model)
        except CheckError as error:
            raise CheckError(
                f"with `growth={growth}` and `depths={depths}`, {error} Check each stage's "
                "channels against the table, in which `k` is `growth`. Transition 1 only pools."
            ) from error
        require(
            len(model.transitions) == 3,
            f"four blocks have three transitions between them, not {len(model.transitions)}.",
        )
        images = torch.rand(3, 1, 24, 24)
        require(model.stem(images).shape[-1] == 24, "the stem needs `padding=1` and stride 1.")
        logits = require_tensor(model(images), (3, 7), "the logits")
        require(
            not is_close(logits, expected(images).softmax(1)),
            "return logits. The loss function applies the softmax.",
        )
        expected_logits = expected(images)
        expected.add_module("standardise", nn.Identity())
        require(not is_close(logits, expected(images)), "apply `self.standardise` before the stem.")
        require(
            is_close(logits, expected_logits, 1e-4),
            "the layers are right, but the output differs. Apply a transition after every block "
            "except the last.",
        )
    return "your network has the same state dict as ferlib's, and computes the same logits."


@exercise(reference.count_block_parameters)
def block_parameters(answer: Any) -> str:
    for in_channels, depth, growth in [(6, 3, 4), (128, 6, 32)]:
        block = DenseBlock(in_channels, depth, growth)
        expected = count_parameters(block)
        actual = require_number(answer(in_channels, depth, growth))
        total_in_channels = sum(range(in_channels, block.out_channels, growth))
        per_channel = expected // total_in_channels
        mistakes = {
            expected - 2 * total_in_channels: "batch norm has two parameters per input channel.",
            expected + 2 * total_in_channels: "running means and variances are not parameters.",
            per_channel * in_channels * depth: "each layer has more input channels than the last.",
            expected + per_channel * growth * depth: "the first layer has only `in_channels`.",
            total_in_channels * (2 + 9 * growth): "that counts standard convolutions.",
        }
        require(actual not in mistakes, mistakes.get(int(actual), ""))
        case = f"`count_block_parameters({in_channels}, {depth}, {growth})`"
        require(actual == expected, f"{case} should be {expected:,}, not {actual:,.0f}.")
    return "your formula agrees with PyTorch, also for the second block of Table 1."
