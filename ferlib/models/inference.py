"""Batched inference: from uint8 crops to logits and probabilities."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from ferlib import kernels
from ferlib.batches import check_uint8_crops, to_batch
from ferlib.metadata import get_metadata
from ferlib.models.cost import count_parameters

CPU_BATCH = 8  # a CPU is fastest while the feature maps fit in its cache
GPU_BATCH = 1024
LARGE_MODEL_PARAMETERS, LARGE_MODEL_BATCH = 4e6, 64  # amortises reading the weights on a CPU
MIN_FUSED_IMAGES = 200  # for fewer, loading the compiled kernels takes longer than they save


@contextmanager
def use_eval_mode(model: nn.Module) -> Iterator[None]:
    """Put `model` in eval mode, then restore the mode of each submodule."""
    training_modules = [module for module in model.modules() if module.training]
    for module in training_modules:
        module.training = False
    try:
        yield
    finally:
        for module in training_modules:
            module.training = True


@torch.no_grad()
def run_in_batches(
    model: nn.Module, function: Callable[..., Tensor], *arrays: np.ndarray
) -> np.ndarray:
    """Concatenate `function(*batches)` over `arrays`, of which the first holds the images.

    `model` is in eval mode, and the batches are tensors on its device. The result is copied to
    the host once.
    """
    if len(arrays[0]) == 0:  # one row of zeros gives the output's shape and dtype
        zeros = (np.zeros((1, *array.shape[1:]), array.dtype) for array in arrays)
        return run_in_batches(model, function, *zeros)[:0]
    device = next(chain(model.parameters(), model.buffers()), torch.empty(0)).device
    is_large = count_parameters(model) >= LARGE_MODEL_PARAMETERS
    batch_size = GPU_BATCH if device.type != "cpu" else LARGE_MODEL_BATCH if is_large else CPU_BATCH
    # Images above 48 x 48 get smaller batches, with the same number of pixels.
    batch_size = max(CPU_BATCH, batch_size * 48**2 // max(48, arrays[0].shape[1]) ** 2)
    outputs = []
    with use_eval_mode(model):
        for start in range(0, len(arrays[0]), batch_size):
            batches = (np.array(array[start : start + batch_size], order="C") for array in arrays)
            outputs.append(function(*(torch.from_numpy(batch).to(device) for batch in batches)))
    return torch.cat(outputs).contiguous().cpu().numpy()


def predict_logits(model: nn.Module, crops: np.ndarray, *, mirror: bool = True) -> np.ndarray:
    """Uncalibrated logits (N, views, classes). With `mirror`, view 1 is the horizontal flip.

    `crops` are first converted to the image size and channels in the model's metadata.
    """
    crops, metadata = np.asarray(crops), get_metadata(model)
    check_uint8_crops(crops)
    size, is_colour = metadata.image_size, metadata.in_channels == 3
    if crops.shape[1] != size or (crops.ndim == 4) != is_colour:
        from ferlib.data.resizing import resize_crops  # ferlib.data is slow to import

        crops = resize_crops(crops, size, is_colour)
    forward = kernels.forward if len(crops) >= MIN_FUSED_IMAGES else type(model).__call__

    def compute_logits(batch: Tensor) -> Tensor:
        images = to_batch(batch)
        views = [images, images.flip(3)] if mirror else [images]
        return torch.stack(forward(model, torch.cat(views)).float().chunk(len(views)), dim=1)

    logits = run_in_batches(model, compute_logits, crops)
    if not np.isfinite(logits).all():
        raise ValueError(
            "The model's logits contain NaN or infinity: its weights are damaged, or training "
            "diverged (try a lower learning rate)."
        )
    return logits


def compute_probabilities(logits: np.ndarray, temperature: float = 1.0) -> np.ndarray:
    """softmax(`logits` / `temperature`), averaged over the views of `predict_logits`."""
    return (torch.from_numpy(logits) / temperature).softmax(2).mean(1).numpy()


def predict_probabilities(
    model: nn.Module, crops: np.ndarray, *, mirror: bool = True
) -> np.ndarray:
    """Calibrated probabilities (N, classes). `mirror` averages with the horizontal flip."""
    logits = predict_logits(model, crops, mirror=mirror)
    return compute_probabilities(logits, get_metadata(model).temperature)
