"""Data loaders that keep a whole training set on the device, and augment each batch there.

They replace `DataLoader`, which transforms one image at a time on the host and copies each batch.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ferlib.batches import to_batch
from ferlib.data.augment import Augmentation, apply_affine, augment, build_affine, sample_uniform
from ferlib.data.faceset import FaceSet
from ferlib.data.pairs import Pairs
from ferlib.sizes import GAN_IMAGE_SIZE, HEAD_COEFFICIENT_COUNT

FRONTAL_SAMPLING_WEIGHT = 0.3  # of a frontal input; a turned one has 1
MIRRORED_LANDMARK_ORDER = (1, 0, 2, 4, 3)

# Limits of the input's jitter, which imitates the detector's variation in framing.
MAX_ANGLE, MAX_SCALE, MAX_SHIFT, MAX_LANDMARK_ERROR = math.radians(6), 0.07, 0.04, 2.0
# Limits of the colour change. Both images of a pair get it, so the generator must copy skin tone.
MAX_GAIN, MAX_TINT, MAX_OFFSET, MAX_DESATURATION = 0.25, 0.08, 0.05, 0.3


class FaceLoader:
    """A classifier's training faces and their soft targets (N, classes), on `device`."""

    def __init__(self, faces: FaceSet, targets: np.ndarray, device: torch.device) -> None:
        self.images = torch.tensor(np.ascontiguousarray(faces.images), device=device)
        self.targets = torch.tensor(targets, device=device)
        yaws = np.zeros(len(faces)) if faces.yaws is None else np.nan_to_num(faces.yaws)
        self.is_frontal = torch.tensor(np.abs(yaws) < 15, device=device)  # or of unknown yaw

    def sample_epoch(self, face_count: int, batch_size: int) -> tuple[Tensor, ...]:
        """The indices of each batch of one shuffled epoch. Batch sizes differ by one at most."""
        order = torch.randperm(len(self.images), device=self.images.device)[:face_count]
        return order.tensor_split(math.ceil(face_count / batch_size))

    def load_batch(self, indices: Tensor, limits: Augmentation, size: int) -> tuple[Tensor, Tensor]:
        """The augmented images (N, C, size, size) at `indices`, and their targets."""
        images = augment(to_batch(self.images[indices]), limits, size, self.is_frontal[indices])
        return images, self.targets[indices]


class Batch(NamedTuple):
    """Pairs of views for a frontaliser."""

    images: Tensor  # (N, 3, 128, 128) in 0-1: the generator's input
    landmarks: Tensor  # (N, 5, 2), in the pixels of `images`
    frontal_images: Tensor  # the generator's target
    labels: Tensor
    subjects: Tensor  # indices from 0
    yaws: Tensor
    coefficients: Tensor  # (N, 57) of the 3D head; NaN for photos


class PairLoader:
    """A frontaliser's training pairs, as bytes on `device`."""

    def __init__(self, pairs: Pairs, device: torch.device) -> None:
        columns = pairs.faces.columns()
        names, subjects = np.unique(columns["people"], return_inverse=True)
        unknown = np.full((len(pairs), HEAD_COEFFICIENT_COUNT), np.nan, np.float32)
        arrays = (
            columns["images"],
            columns["landmarks"],
            pairs.fronts,
            columns["labels"],
            subjects,
            columns["yaws"],
            columns.get("coefficients", unknown),
        )
        self.data = Batch(*(torch.as_tensor(array, device=device) for array in arrays))
        self.frontal_indices = torch.as_tensor(pairs.front_of, device=device)
        self.subject_count = len(names)
        sampling_weights = np.where(columns["yaws"] == 0, FRONTAL_SAMPLING_WEIGHT, 1.0).cumsum()
        cumulative = sampling_weights / sampling_weights[-1]
        self.cumulative_weights = torch.tensor(cumulative, dtype=torch.float32, device=device)

    def load_batch(self, indices: Tensor) -> Batch:
        """The pairs at `indices`, without augmentation."""
        images, landmarks, frontal_images, *annotations = self.data
        return Batch(
            to_batch(images[indices]),
            landmarks[indices],
            to_batch(frontal_images[self.frontal_indices[indices]]),
            *(column[indices] for column in annotations),
        )

    def sample_batch(self, batch_size: int) -> Batch:
        """Random augmented pairs, sampled with replacement."""
        device = self.cumulative_weights.device
        dtype = torch.float64 if device.type == "cpu" else torch.float32  # MPS has no float64
        quantiles = torch.rand(batch_size, dtype=dtype, device=device).float()
        indices = torch.searchsorted(self.cumulative_weights, quantiles)
        return augment_pairs(self.load_batch(indices))


def load_all_pairs(pairs: Pairs) -> Batch:
    """A few pairs as one batch on the CPU, without augmentation."""
    return PairLoader(pairs, torch.device("cpu")).load_batch(torch.arange(len(pairs)))


def augment_pairs(batch: Batch) -> Batch:
    """Mirror half of the pairs and relight each. Jitter the input, but not the target."""
    x, size = batch.images, GAN_IMAGE_SIZE
    is_mirrored = sample_uniform(x, 1) < 0
    mirror = torch.where(is_mirrored, -1.0, 1.0)
    zoom, angle = 1 + sample_uniform(x, MAX_SCALE), sample_uniform(x, MAX_ANGLE)
    matrices = build_affine(x, mirror, zoom, angle, MAX_SHIFT)
    images = apply_affine(x, matrices, size, "bilinear", "border")

    # The linear part is `zoom` times an orthogonal matrix, so its inverse is a scaled transpose.
    points = batch.landmarks * 2 / size - 1 - matrices[:, None, :, 2]
    points = points @ matrices[:, :, :2] / zoom.view(-1, 1, 1) ** 2
    landmarks = (points + 1) * size / 2 + sample_uniform(x, MAX_LANDMARK_ERROR, 5, 2)
    swapped = torch.stack([landmarks[:, index] for index in MIRRORED_LANDMARK_ORDER], dim=1)
    landmarks = torch.where(is_mirrored.view(-1, 1, 1), swapped, landmarks)
    targets = batch.frontal_images
    targets = torch.where(is_mirrored.view(-1, 1, 1, 1), targets.flip(3), targets)

    desaturation = sample_uniform(x, MAX_DESATURATION, 1, 1)
    colours = (1 - desaturation) * torch.eye(3, device=x.device) + desaturation / 3
    colours *= 0.9 + sample_uniform(x, MAX_GAIN, 1, 1) + sample_uniform(x, MAX_TINT, 1, 3)
    offset = sample_uniform(x, MAX_OFFSET, 1, 1)

    def relight(images: Tensor) -> Tensor:
        pixels = torch.baddbmm(offset, images.flatten(2).mT, colours).clamp_(0, 1)
        return pixels.mT.unflatten(2, (size, size))

    return batch._replace(
        images=relight(images),
        landmarks=landmarks,
        frontal_images=relight(targets),
        yaws=batch.yaws * mirror,
    )
