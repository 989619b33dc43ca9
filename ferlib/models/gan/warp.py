"""Frontalisation by geometry: sample a turned face where the mean 3D head says each pixel went."""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, grid_sample, interpolate, leaky_relu_, pad

from ferlib.expressions import EXPRESSIONS
from ferlib.heads.landmarks import get_landmarks
from ferlib.heads.model import load_head_model
from ferlib.heads.raster import rasterise
from ferlib.models.gan.generator import Generator, GeneratorOutput
from ferlib.models.gan.parts import Decoder
from ferlib.sizes import GAN_IMAGE_SIZE

# The mean frontal crop, in pixels. Depths are measured from the plane of the eyes.
EYE_Y, EYES_TO_MOUTH, PIXELS_PER_DECIMETRE = 49.3, 52.0, 78.0
NOSE_DEPTH, MOUTH_DEPTH, MIN_DEPTH = 22.5, 5.5, -50.0
MAX_YAW = 1.2  # radians: at 90 degrees the middle of the face would sample its own silhouette


@cache
def render_depth_map() -> np.ndarray:
    """Render the mean head's depth (128, 128) at each pixel of the frontal crop."""
    model, size = load_head_model(), GAN_IMAGE_SIZE
    eyes = get_landmarks(model.mean)[:, :2].mean(1, keepdims=True)
    x, y, z = (model.mean - eyes) * PIXELS_PER_DECIMETRE
    z -= 0.35 * (y - 12).clip(0)  # a forehead that slopes less than the real one samples backdrop
    fragments = rasterise(np.array([size / 2 + x, EYE_Y - y, z]), model.triangles, size)
    depth = np.full(size * size, MIN_DEPTH, np.float32)
    depth[fragments.pixel] = fragments.interpolate(z[None])[0].clip(MIN_DEPTH)
    windows = np.lib.stride_tricks.sliding_window_view
    return windows(np.pad(depth.reshape(size, size), 3, "edge"), (7, 7)).mean((2, 3))


def estimate_yaw(landmarks: Tensor) -> Tensor:
    """Estimate yaw (N,) in radians: the nose's offset gives its sine, the eyes its cosine."""
    eyes, mouth = landmarks[:, :2].mean(1), landmarks[:, 3:].mean(1)
    dx, dy = (mouth - eyes).unbind(1)
    rightward = torch.stack([dy, -dx], dim=1) / (dx**2 + dy**2).clamp(min=1)[:, None]
    nose_offset = ((landmarks[:, 2] - eyes) * rightward).sum(1)
    eye_distance = ((landmarks[:, 1] - landmarks[:, 0]) * rightward).sum(1)
    # In units of eyes-to-mouth, the detector puts the eyes 0.95 apart, and up to 0.45 in profile.
    cos = torch.minimum(eye_distance / 0.95, 3 * (eye_distance - 0.45)).clamp(min=0)
    return torch.atan2(2.1 * nose_offset, cos)


class FrontalWarp(nn.Module):
    """Warp faces to the front. Return them, a visibility mask, and a gate (N, 1, 1, 1).

    The gate rises from 0 at 12 degrees of yaw, where the warp is the identity, to 1 at 30.
    `corrections` (N, 3) in [-1, 1] adjust the yaw and the position that the landmarks imply.
    """

    depth: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("depth", torch.from_numpy(render_depth_map().copy()), persistent=False)

    def forward(
        self, faces: Tensor, landmarks: Tensor, corrections: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        yaw, centroid = estimate_yaw(landmarks), landmarks.mean(1)
        gate = ((yaw.rad2deg().abs() - 12) / 18).clamp(0, 1).view(-1, 1, 1, 1)
        yaw = yaw.clamp(-MAX_YAW, MAX_YAW)
        if corrections is not None:
            yaw, centroid = yaw + 0.3 * corrections[:, 0], centroid + 10 * corrections[:, 1:]
        sin, cos = yaw.sin().view(-1, 1, 1), yaw.cos().view(-1, 1, 1)

        # Rotate each frontal pixel about the vertical axis, relative to the landmarks' centroid.
        pixels = torch.arange(GAN_IMAGE_SIZE, device=faces.device) + 0.5
        depth = self.depth - (NOSE_DEPTH + 2 * MOUTH_DEPTH) / 5
        x = (pixels - GAN_IMAGE_SIZE / 2) * cos + depth * sin
        y = pixels[:, None] - (EYE_Y + EYES_TO_MOUTH / 2)
        # The line from the eyes to the mouth gives the scale and the roll.
        down = (landmarks[:, 3:].mean(1) - landmarks[:, :2].mean(1)) / EYES_TO_MOUTH
        dx, dy = down[:, 0, None, None], down[:, 1, None, None]
        dx = dx - dy * sin * MOUTH_DEPTH / EYES_TO_MOUTH
        points = torch.stack([dy * x + dx * y, dy * y - dx * x], dim=3) + centroid[:, None, None]
        identity = torch.stack(torch.meshgrid(pixels, pixels, indexing="xy"), dim=2)
        grid = identity.lerp(points, gate) * 2 / GAN_IMAGE_SIZE - 1
        warped = grid_sample(faces, grid, padding_mode="border", align_corners=False)

        # Scan each row from the near side. Where x does not pass its running maximum, a nearer
        # part of the head occludes the pixel; the step in x is the source pixels per output pixel.
        x = torch.where(sin > 0, x, -x.flip(2)).detach()
        steps = pad(x.cummax(2).values.diff(dim=2), (1, 0), "replicate").clamp(max=1)
        visibility = torch.where(sin > 0, steps, steps.flip(2))[:, None]
        visibility = avg_pool2d(visibility, (5, 9), 1, (2, 4), count_include_pad=False)
        # Fill the far side from its mirror image, completely so beyond about 50 degrees.
        is_far = ((pixels - GAN_IMAGE_SIZE / 2) * sin.sign() / 8 + 0.5).clamp(0, 1)[:, None]
        mirror_weight = gate * is_far * ((0.8 - visibility * cos.detach()[:, None]) * 3).clamp(0, 1)
        return warped.lerp(warped.flip(3), mirror_weight), visibility * (1 - mirror_weight), gate


class WarpPathway(nn.Module):
    """Encode the warped face and its mask into skip connections for `decoder`, and blend a base.

    A learned mask blends the warped face with the plain skin colour. Visible pixels have a minimum
    weight, which keeps the person. It falls to 0 in profile, where the warp is poorly aligned.
    """

    def __init__(self, decoder: Decoder, latent_size: int) -> None:
        super().__init__()
        channels = [decoder.channels[size] for size in (64, 32, 16)]
        self.warp, self.pose_head = FrontalWarp(), nn.Linear(latent_size, 3)
        self.convs = nn.ModuleList(
            nn.Conv2d(in_channels, out_channels, 4, stride=2, padding=1)
            for in_channels, out_channels in zip([4, *channels[:-1]], channels, strict=True)
        )
        for conv in self.convs:
            nn.init.kaiming_normal_(conv.get_parameter("weight"), a=0.2)
        self.mask_head = nn.Conv2d(channels[1], 1, 3, padding=1)
        nn.init.zeros_(self.pose_head.weight)

    def forward(
        self, faces: Tensor, landmarks: Tensor, latent: Tensor, skin_colour: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, list[Tensor]]:
        """Return the warped face, the gate, the decoder's base and the decoder's residuals."""
        corrections = nn.functional.softsign(0.1 * self.pose_head(latent).float())
        warped, visibility, gate = self.warp(faces, landmarks, corrections)
        x = torch.cat([2 * warped.detach() - 1, visibility], dim=1)
        x, features = x.contiguous(memory_format=torch.channels_last), []
        for conv in self.convs:
            x = leaky_relu_(conv(x), 0.2)
            features.append(x)
        mask = interpolate(self.mask_head(features[1]).float() + 2, GAN_IMAGE_SIZE, mode="bilinear")
        cos = estimate_yaw(landmarks).cos().view(-1, 1, 1, 1)
        min_weight = (cos * torch.maximum(visibility, visibility.flip(3))) ** 2
        base = skin_colour.lerp(warped, min_weight + (1 - min_weight) * mask.sigmoid())
        return warped, gate, base, features


class Warp(Generator):
    """The warp alone, with no parameters: the 3D-model method that GANs replaced."""

    architecture = "warp"
    additions = ()

    def __init__(self) -> None:
        super().__init__("narrow")
        self.warp = FrontalWarp()

    def forward(self, faces: Tensor, landmarks: Tensor) -> GeneratorOutput:
        logits = faces.new_zeros(len(faces), len(EXPRESSIONS))
        return GeneratorOutput(self.warp(faces, landmarks)[0].clamp(0, 1), logits)
