"""Random transforms that preserve the expression, applied to a whole batch on its device."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ferlib.batches import to_batch
from ferlib.data.faceset import FaceSet
from ferlib.seeding import use_seed


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """The limit of each transform. Every face samples its own parameters."""

    flip: bool = False  # mirror half of the faces
    rotate: float = 0.0  # degrees
    scale: float = 0.0  # a fraction of the face's size
    shift: float = 0.0  # a fraction of the image's side
    brightness: float = 0.0  # a fraction of full white
    contrast: float = 0.0  # a fraction of the face's contrast
    gamma: float = 0.0  # the logarithm of the exponent
    erase: float = 0.0  # the probability of a grey box on part of the face
    sharp: bool = False  # bicubic resampling; bilinear resampling blurs every face
    pose: float = 0.0  # the probability of turning a frontal face by 20 to 90 degrees
    lighting: float = 0.0  # the probability of a side shadow, and of low light
    occlusion: float = 0.0  # the probability of a covered mouth or covered eyes

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            limit = 180 if name == "rotate" else 3 if name == "gamma" else 1
            if not 0 <= value <= limit:
                raise ValueError(f"{name} must be from 0 to {limit}, got {value}.")


# The paper names these four transforms. It gives no amounts, only that they are mild.
PAPER = Augmentation(flip=True, scale=0.1, brightness=0.1, contrast=0.2)
LIGHT = Augmentation(flip=True, rotate=7, scale=0.08, shift=0.04, gamma=0.2)
STRONG = Augmentation(flip=True, rotate=12, scale=0.15, shift=0.06, gamma=0.35, erase=0.4)
SHARP = replace(STRONG, sharp=True)


def sample_uniform(images: Tensor, limit: float, *shape: int) -> Tensor:
    """A tensor (N, *shape) of values from -limit to limit, on the device of `images`."""
    return (2 * torch.rand(len(images), *shape, device=images.device) - 1) * limit


def build_affine(
    images: Tensor, mirror: Tensor, zoom: Tensor, angle: Tensor, shift: float
) -> Tensor:
    """Matrices (N, 2, 3) for `apply_affine`, each with a random translation of up to `shift`."""
    cos, sin = zoom * angle.cos(), zoom * angle.sin()
    dx, dy = sample_uniform(images, 2 * shift, 2).T  # grid coordinates run from -1 to 1
    return torch.stack([mirror * cos, -sin, dx, mirror * sin, cos, dy], dim=1).view(-1, 2, 3)


def apply_affine(images: Tensor, matrices: Tensor, size: int, mode: str, padding: str) -> Tensor:
    """Resample `images` at `size`. Each matrix maps output coordinates to input coordinates."""
    grid = F.affine_grid(matrices, [*images.shape[:2], size, size], align_corners=False)
    return F.grid_sample(images, grid, mode, padding, align_corners=False)


def augment(
    images: Tensor, limits: Augmentation, size: int | None = None, is_frontal: Tensor | None = None
) -> Tensor:
    """Transform a batch (N, C, S, S) in 0-1, with torch's random numbers.

    A `size` below S gives smaller, cheaper faces: half by downscaling and half by cropping.
    `is_frontal` (N,) marks the faces that `limits.pose` may turn; by default it may turn all.
    """
    x, side = images, images.shape[2]
    size = size or side
    if limits.occlusion:
        x = occlude_randomly(x, limits.occlusion)
    if limits.pose:
        from ferlib.data.turning import turn_randomly  # imports the 3D head and the detector

        is_eligible = 1 if is_frontal is None else is_frontal.view(-1, 1, 1, 1)
        x = torch.where(_select(x, limits.pose * is_eligible), turn_randomly(x), x)

    zoom = (size + side) / (2 * side) / (1 + sample_uniform(x, limits.scale))
    angle = sample_uniform(x, math.radians(limits.rotate))
    mirror = torch.where(sample_uniform(x, limits.flip) < 0, -1.0, 1.0)
    matrices = build_affine(x, mirror, zoom, angle, limits.shift)
    x = apply_affine(x, matrices, size, "bicubic" if limits.sharp else "bilinear", "reflection")

    mean = x.mean((1, 2, 3), keepdim=True)
    x = x + (x - mean) * sample_uniform(x, limits.contrast, 1, 1, 1)
    x = x + sample_uniform(x, limits.brightness, 1, 1, 1)
    x = x.clamp(0, 1) ** sample_uniform(x, limits.gamma, 1, 1, 1).exp()

    centre, radius = sample_uniform(x, 1, 2, 1), 0.3 + sample_uniform(x, 0.15, 2, 1)
    is_inside = (torch.linspace(-1, 1, size, device=x.device) - centre).abs() < radius
    box = is_inside[:, 0, :, None] & is_inside[:, 1, None, :]
    x = torch.where(_select(x, limits.erase) & box[:, None], mean, x)
    return relight_randomly(x, limits.lighting) if limits.lighting else x


def add_side_shadow(images: Tensor, strength: Tensor | float, slope: Tensor | float = 6) -> Tensor:
    """Darken one side by the fraction `strength`: the right side if `slope` is positive."""
    columns = torch.linspace(-1, 1, images.shape[3], device=images.device)
    return images * (1 - strength * (slope * columns).sigmoid())


def dim_light(images: Tensor, gain: Tensor | float) -> Tensor:
    """Scale the light by `gain`, then add a sensor's noise and round to 8 bits."""
    return (255 * gain * images + 2 * torch.randn_like(images)).round().clamp(0, 255) / 255


def cover_rows(
    images: Tensor, top: Tensor | float, bottom: Tensor | float, value: Tensor | float
) -> Tensor:
    """Fill the face from `top` to `bottom`, as fractions of the height, with the grey `value`."""
    positions = torch.linspace(0, 1, images.shape[3], device=images.device)
    rows, columns = positions[:, None], positions
    return torch.where(
        (rows > top) & (rows <= bottom) & ((columns - 0.5).abs() < 0.42), value, images
    )


def relight_randomly(images: Tensor, probability: float) -> Tensor:
    """Add a side shadow with `probability`, and independently dim the light."""
    strength, slope, gain = sample_uniform(images, 1, 3, 1, 1, 1).unbind(1)
    shadowed = add_side_shadow(images, 0.6 + 0.3 * strength, 10 * slope)
    images = torch.where(_select(images, probability), shadowed, images)
    return torch.where(_select(images, probability), dim_light(images, 0.22 + 0.16 * gain), images)


def occlude_randomly(images: Tensor, probability: float) -> Tensor:
    """With `probability`, cover the mouth as a mask does, or the eyes as sunglasses do."""
    offset, shade = sample_uniform(images, 1, 2, 1, 1, 1).unbind(1)
    masked = cover_rows(images, 0.56 + 0.08 * offset, 1.0, 0.5 + 0.5 * shade)
    shaded = cover_rows(images, 0.3 + 0.04 * offset, 0.48 + 0.04 * offset, 0.1 + 0.1 * shade)
    occluded = torch.where(_select(images, 0.5), masked, shaded)
    return torch.where(_select(images, probability), occluded, images)


def mix_up(images: Tensor, targets: Tensor, probability: float) -> tuple[Tensor, Tensor]:
    """With `probability`, blend a face and its soft target with the previous one in the batch."""
    weight = sample_uniform(images, 0.5, 1, 1, 1).abs() * _select(images, probability)
    return images.lerp(images.roll(1, 0), weight), targets.lerp(
        targets.roll(1, 0), weight.flatten(1)
    )


def _select(images: Tensor, probability: Tensor | float) -> Tensor:
    """A mask (N, 1, 1, 1) that is true for each face with `probability`."""
    return sample_uniform(images, 1, 1, 1, 1).abs() < probability


def augment_offline(
    faces: FaceSet, times: int = 10, limits: Augmentation = PAPER, seed: int = 0
) -> FaceSet:
    """The faces, then `times - 1` augmented copies of each, as the paper enlarges its data.

    Copies keep their subject and split. Apply this to the training part, after the split: where
    subjects are unknown, nothing else keeps a face's copies out of the test part.
    """
    if times < 1:
        raise ValueError(f"times must be at least 1, got {times}.")
    pixels, images = to_batch(faces.images), [faces.images]
    with use_seed(seed, pixels.device):
        for _ in range(times - 1):
            augmented = (augment(pixels, limits) * 255).round().byte()
            images.append(augmented.movedim(1, 3).reshape(faces.images.shape).numpy())
    faces = replace(faces, image_hashes=faces.compute_image_hashes())
    copies = faces[np.tile(np.arange(len(faces)), times)]
    return replace(copies, images=np.concatenate(images), landmarks=None, yaws=None)
