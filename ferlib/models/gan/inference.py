"""Run a frontaliser on uint8 crops."""

import numpy as np
from torch import Tensor, nn

from ferlib.batches import to_batch
from ferlib.models.gan.patches import GAN_IMAGE_SIZE
from ferlib.models.inference import run_in_batches


def to_rgb_batch(crops: np.ndarray | Tensor) -> Tensor:
    """uint8 crops (N, 128, 128, 3) as the generators take them: (N, 3, 128, 128) in 0-1."""
    if np.shape(crops)[1:] != (GAN_IMAGE_SIZE, GAN_IMAGE_SIZE, 3):
        raise ValueError(
            f"Expected uint8 crops (N, {GAN_IMAGE_SIZE}, {GAN_IMAGE_SIZE}, 3), "
            f"got shape {tuple(np.shape(crops))}."
        )
    return to_batch(crops)


def to_crops(images: Tensor) -> np.ndarray:
    """The inverse of `to_rgb_batch`, for any height and width."""
    return (images.detach() * 255).round().byte().movedim(-3, -1).cpu().numpy()


def frontalize_crops(
    generator: nn.Module, crops: np.ndarray, landmarks: np.ndarray | None
) -> np.ndarray:
    """uint8 crops (N, 128, 128, 3) and their landmarks (N, 5, 2) to frontal crops."""
    if landmarks is None or np.shape(landmarks) != (len(crops), 5, 2):
        raise ValueError(f"{len(crops)} crops need landmarks of shape ({len(crops)}, 5, 2).")

    def generate(images: Tensor, points: Tensor) -> Tensor:
        return (generator(to_rgb_batch(images), points).face * 255).round().byte().movedim(1, 3)

    return run_in_batches(generator, generate, crops, np.asarray(landmarks, np.float32))
