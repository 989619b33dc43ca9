"""Checks for the exercises of lesson 11."""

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
from fercourse.lesson11 import reference
from ferlib.models import gan
from ferlib.training.gan.losses import compute_symmetry_loss

WIDTHS = gan.WIDTHS["tiny"]
TOLERANCE = 1e-4
LANDMARKS = torch.tensor([[44.0, 48], [84, 48], [64, 72], [48, 96], [80, 96]])


def _require_gradients(module: nn.Module, output: Tensor) -> None:
    require(output.requires_grad, "the output has no gradient. Do not detach it.")
    try:
        output.sum().backward()
    except RuntimeError as error:
        raise CheckError(
            "the values are right, but `backward` fails. Write `x = x + y`, not `x += y`: an "
            "in-place operation overwrites a tensor that backpropagation needs."
        ) from error
    for name, parameter in module.named_parameters():
        require(parameter.grad is not None, f"no gradient reaches `{name}`. Do not detach tensors.")


def _record_inputs(module: nn.Module) -> list[tuple]:
    """Return a list that receives the positional arguments of each call of `module`."""
    calls: list[tuple] = []
    module.register_forward_pre_hook(lambda _, arguments: calls.append(arguments))
    return calls


@exercise(gan.maxout)
def maxout(answer: Any) -> str:
    for channels in (3, 2):
        x = torch.randn(4, 2 * channels, 6, 6, requires_grad=True)
        output = require_tensor(answer(x), (4, channels, 6, 6))
        require(
            not is_close(output, torch.maximum(x[:, ::2], x[:, 1::2])),
            "you compare neighbouring channels. Compare channel `c` with channel `c + C`.",
        )
        require(is_close(output, gan.maxout(x)), "return the larger value of each pair.")
        require(output.requires_grad, "the output has no gradient. Do not detach it.")
    return "each output is the larger of channels c and c + C."


@exercise(gan.Encoder)
def encoder(answer: Any) -> str:
    for size in (32, 64):
        model, expected = answer(WIDTHS, size), gan.Encoder(WIDTHS, size)
        copy_weights(expected, model)
        images = torch.rand(4, 3, size, size)
        require(model.conv0(images).shape[-1] == size, "`conv0` needs stride 1 and `padding=3`.")
        for index, layer in enumerate(model.convs):
            output_size = layer(torch.rand(2, WIDTHS.encoder[index], 8, 8)).shape[-1]
            require(
                output_size == 4,
                f"`convs[{index}]` must halve the size: check its stride and padding.",
            )
        calls, result = _record_inputs(model.conv0), model(images)
        require(isinstance(result, tuple) and len(result) == 2, "return `latent, features`.")
        require(
            calls and is_close(calls[0][0], 2 * images - 1), "give `2 * images - 1` to `conv0`."
        )
        (latent, features), (expected_latent, expected_features) = result, expected(images)
        require(
            isinstance(features, dict) and features.keys() == expected_features.keys(),
            f"for a {size}×{size} input, `features` must have the keys {list(expected_features)}.",
        )
        for key, feature_maps in expected_features.items():
            require(
                is_close(features[key], feature_maps, TOLERANCE),
                f"`features[{key}]` differs. Store it after `maxout`, the only activation here.",
            )
        require(is_close(latent, expected_latent, TOLERANCE), "apply `fc1` and then `fc2`.")
        _require_gradients(model, latent)
    return "with the same weights, your encoder and ferlib's give the same outputs."


@exercise(gan.Decoder)
def decoder(answer: Any) -> str:
    for refine in (False, True):
        model, expected = answer(WIDTHS, 6, refine), gan.Decoder(WIDTHS, 6, refine)
        copy_weights(expected, model)
        latent, base = torch.randn(2, 6), torch.rand(2, 3, 1, 1)
        residuals = [torch.randn(2, expected.channels[size], size, size) for size in (32, 16, 32)]
        face = require_tensor(model(latent), (2, 3, 128, 128), "the face")
        require(
            face.min() >= 0 and face.max() <= 1, "end with a sigmoid, so that pixels lie in 0-1."
        )
        require(
            is_close(face, expected(latent), TOLERANCE),
            "after the activation, add the refiner's output to `x`."
            if refine
            else "follow each of the four `deconvs` with a leaky ReLU of slope 0.2.",
        )
        require(
            is_close(model(latent, residuals), expected(latent, residuals), TOLERANCE),
            "add every residual whose height matches, before the activation.",
        )
        require(
            is_close(model(latent, (), base), expected(latent, (), base), TOLERANCE),
            "add `base.logit(0.02)` before the sigmoid.",
        )
        _require_gradients(model, face)
    return "with the same weights, your decoder and ferlib's give the same face."


@exercise(gan.LDGAN)
def ld_gan(answer: Any) -> str:
    faces, landmarks = torch.rand(4, 3, 128, 128), LANDMARKS.expand(4, 5, 2)
    for skips in (False, True):
        model, expected = answer("tiny", skips, False), gan.LDGAN("tiny", skips, False)
        copy_weights(expected, model)
        # In evaluation mode, batch norm does not depend on how the patches are batched.
        calls, expected_calls = (
            _record_inputs(each.eval().expression_head) for each in (model, expected)
        )
        local_calls = _record_inputs(model.local_encoder)
        output, expected_output = model(faces, landmarks), expected.generate_face(faces, landmarks)
        require(
            len(local_calls) == 1,
            f"call `local_encoder` once, not {len(local_calls)} times. In training, separate "
            "calls would give each kind of patch its own batch norm statistics.",
        )
        require(isinstance(output, gan.GeneratorOutput), "return a `GeneratorOutput`.")
        f_s = require_tensor(calls[0][0], expected_calls[0][0].shape, "`f_s`")
        advice = (
            "`f_s` must start with `f_i`, the global encoder's latent vector.",
            "`f_e` must come second: the maximum over the left eye and the mirrored right eye.",
            "`f_m` must come last: the maximum over the nose and the mouth.",
        )
        for index, message in enumerate(advice):
            require(
                is_close(f_s.chunk(3, 1)[index], expected_calls[0][0].chunk(3, 1)[index], 1e-6),
                message,
            )
        require(
            is_close(output.face, expected_output.face),
            "give the decoder `f_s`, both patch heads' outputs, and any skip connections and base.",
        )
    _require_gradients(model, output.face.sum() + output.expression_logits.sum())
    return "your generator has the same state dict as ferlib's, and generates the same faces."


@exercise(reference.Discriminator)
def discriminator(answer: Any) -> str:
    faces = torch.rand(3, 3, 128, 128)
    for region in (gan.FACE, gan.EYES, gan.MOUTH):
        model, expected = answer(WIDTHS, region), reference.Discriminator(WIDTHS, region)
        require(
            len(model.convs) == len(expected.convs),
            f"a {region.width}×{region.height} region needs {len(expected.convs)} convolutions, "
            f"not {len(model.convs)}. Halve only while both halves are at least 4.",
        )
        copy_weights(expected, model)
        logits = require_tensor(model(faces), (3, 1), "the logits")
        require(not is_close(logits, expected(faces).sigmoid()), "return logits, with no sigmoid.")
        require(
            is_close(logits, expected(faces), TOLERANCE),
            "crop the region, scale it with `2 * x - 1`, and follow every convolution but the "
            "head with a leaky ReLU of slope 0.2.",
        )
        _require_gradients(model, logits)
    return "for all three regions, your discriminator and ferlib's give the same logits."


@exercise(compute_symmetry_loss)
def symmetry_loss(answer: Any) -> str:
    left = torch.rand(2, 3, 6, 4)
    symmetric_loss = require_number(answer(torch.cat([left, left.flip(3)], dim=3)))
    require(
        symmetric_loss == 0, "a symmetric image must score 0. Mirror one half along dimension 3."
    )
    faces = torch.rand(2, 3, 6, 8, requires_grad=True)
    loss = answer(faces)
    require(
        is_close(loss, compute_symmetry_loss(faces)), "take the mean of the absolute differences."
    )
    require(getattr(loss, "requires_grad", False), "return a tensor that keeps its gradient.")
    return "a symmetric image scores 0, and other images score as in ferlib."
