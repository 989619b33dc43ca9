"""Set up a classifier's forward pass outside the step: precision, kernels and its own loss."""

from typing import Any

import torch
from torch import Tensor

from ferlib import kernels
from ferlib.training.devices import has_native_bfloat16


def use_mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it. The fused CPU kernels stay in float32 within it."""
    is_enabled = has_native_bfloat16(device)
    return torch.autocast(device.type, torch.bfloat16, is_enabled, cache_enabled=False)


def run_forward(model: Any, images: Tensor, *, targets: Tensor, loss_scale: float) -> Tensor:
    """The logits. Backpropagation through them adds `model.own_loss` and applies `loss_scale`."""
    auxiliary_loss = 0.0
    with use_mixed_precision(images.device):
        if hasattr(model, "own_loss"):
            logits, auxiliary_loss = model.own_loss(images, targets.argmax(1))
        else:
            logits = kernels.forward(model, images)
    return _AttachLoss.apply(logits.float(), auxiliary_loss, loss_scale)


class _AttachLoss(torch.autograd.Function):
    """The identity on `logits`, whose backward pass is that of scale * (loss + auxiliary_loss)."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, auxiliary_loss: Tensor | float, scale: float) -> Tensor:
        ctx.scale = scale
        return logits.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple:
        auxiliary_gradient = gradient.new_full((), ctx.scale) if ctx.needs_input_grad[1] else None
        return gradient * ctx.scale, auxiliary_gradient, None
