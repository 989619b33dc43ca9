"""From uint8 crops to the tensors that the networks take, for training and inference alike."""

import numpy as np
import torch
from torch import Tensor


def to_batch(crops: np.ndarray | Tensor) -> Tensor:
    """uint8 crops, grey (N, H, W) or RGB (N, H, W, 3), to floats (N, C, H, W) in [0, 1]."""
    images = crops if isinstance(crops, Tensor) else torch.from_numpy(np.array(crops, order="C"))
    check_uint8_crops(images)
    return (images[:, None] if images.ndim == 3 else images.movedim(3, 1)) / 255


def check_uint8_crops(crops: np.ndarray | Tensor) -> None:
    has_valid_shape = crops.ndim >= 3 and crops.shape[3:] in ((), (3,))
    if not (has_valid_shape and str(crops.dtype).endswith("uint8")):
        raise ValueError(
            "Expected uint8 crops of shape (N, H, W) or (N, H, W, 3), "
            f"got {crops.dtype} {tuple(crops.shape)}."
        )
