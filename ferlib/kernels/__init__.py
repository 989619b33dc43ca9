"""Faster ways to run a separable `DenseNet`. No lesson needs you to read them.

The plain modules spend most of their time moving memory: every layer copies the concatenated
features, then measures, normalises, rectifies and filters them in separate passes. On a CPU, the
features are allocated once, each channel's statistics are measured once, and a layer is one
compiled pass. On CUDA, each separable convolution runs as one dense convolution. The parameters,
outputs and gradients are those of the plain modules, as `tests/test_fused.py` checks.
"""

import torch
from torch import Tensor, nn

from ferlib.kernels.merged import run_merged
from ferlib.models.densenet import DenseNet


def is_unmodified(model: nn.Module) -> bool:
    """Whether `model` is a separable DenseNet as it was built, with no hooks and one mode."""
    return (
        type(model) is DenseNet
        and model.settings["kind"] == "separable"
        and repr(model) == model.as_built
        and not any(
            layer.training != model.training or layer._forward_hooks or layer._forward_pre_hooks
            for layer in model.modules()
        )
    )


def can_fuse(model: nn.Module, x: Tensor) -> bool:
    """Whether the compiled CPU kernels take `model` and the batch `x`."""
    return (
        type(model) is DenseNet
        and x.device.type == "cpu"
        and model.settings["growth"] % 16 == 0
        and is_unmodified(model)
        and x.dtype == model.stem.weight.dtype == torch.float32
        and all(side % 2 ** len(model.transitions) == 0 for side in x.shape[2:])
    )


def forward(model: nn.Module, x: Tensor) -> Tensor:
    """`model(x)`, by a faster route where there is one."""
    if x.is_cuda and is_unmodified(model):
        return run_merged(model, x)
    if not can_fuse(model, x) or (torch.is_grad_enabled() and not model.training):
        return model(x)
    from ferlib.kernels.network import run_fused  # numba is slow to import

    with torch.autocast("cpu", enabled=False):  # the kernels take float32 only
        return run_fused(model, x)
