"""Turn a photo: rasterise its fitted head in a new pose, with the photo as the texture."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample

from ferlib.faces.align import Window, crop_window, extract_crop
from ferlib.heads.camera import build_rotation
from ferlib.heads.fitting import PlacedHead, fit_head
from ferlib.heads.hair import STYLES, Haircut, compute_hairline_distance
from ferlib.heads.model import EYE, load_head_model
from ferlib.heads.raster import compute_vertex_normals, rasterise
from ferlib.heads.shading import interpolate_knots, make_column, sample_noise, smoothstep
from ferlib.sizes import CLASSIFIER_IMAGE_SIZE

# Skin further round the head than this many degrees from the camera may show the backdrop.
MAX_AZIMUTH = {-1.0: 30, -0.7: 40, -0.3: 49, 0.2: 54, 0.8: 54}  # by height, from chin to hairline
HAIRCUT = Haircut(STYLES["short"], forehead=0.66, temples=0.0, parting=0.0)


def build_warp(source: PlacedHead, target: PlacedHead, size: int, hair_length: float = 0) -> Tensor:
    """Build (13, size, size): four layers of (x, y, weight), then the head's coverage.

    Both heads are placed in fractions of their image. The layers sample the source image at the
    same surface point, at its mirror image, on the cheek and in the hair; the last two fill what
    the camera saw on neither side. So channel 2 is the visibility mask. x and y are multiplied by
    the weight, so that pooling anti-aliases a warp. `hair_length` is decimetres below the temple.
    """
    model, vertices = load_head_model(), source.vertices
    x, y, z = model.mean
    azimuth = np.degrees(np.arctan2(x, z + 0.55))
    hairline = compute_hairline_distance(HAIRCUT, model.mean) - 0.2 * model.ears
    hairline += hair_length * smoothstep(abs(azimuth), 60, 90)
    normals = compute_vertex_normals(vertices, model.triangles)
    vertices = vertices + 0.08 * smoothstep(np.minimum(hairline, y + 0.2), 0, 0.3) * normals

    def compute_visibility(azimuth: np.ndarray) -> np.ndarray:
        limit = interpolate_knots(y, MAX_AZIMUTH) - 1.3 * np.sign(azimuth) * source.yaw
        return smoothstep(abs(azimuth) / limit.clip(6, 110), 1.1, 0.7) * smoothstep(y, 0.92, 0.7)

    rotation_angle = np.hypot(target.yaw - source.yaw, target.pitch - source.pitch)
    visible = np.maximum(compute_visibility(azimuth), smoothstep(rotation_angle, 15, 0))
    mirrored = compute_visibility(-azimuth) * (1 - visible)
    side = -np.sign(source.yaw) + 0 * x if abs(source.yaw) > 15 else np.tanh(8 * x)
    cheek = np.array([0.38 * side, -0.25 + 0.3 * y.clip(-0.9, 0), 0.1 + 0 * x])
    temple = np.array([0.56 * side, 0.7 + 0 * x, -0.3 + 0 * x])
    layers = (vertices, vertices * make_column(-1, 1, 1), cheek, temple)
    grids = np.concatenate([2 * source.project(points)[:2] - 1 for points in layers])
    facing = (build_rotation(target.yaw, target.pitch)[2] @ normals).clip(0, 1)
    shading = (0.65 + 0.35 * facing) * (0.35 + 0.7 * model.openness) * smoothstep(y, -3, 0) ** 0.5
    attributes = [visible, mirrored, hairline, shading, smoothstep(y, -1.55, -1.3), y, z]

    keep = (model.part[model.triangles[0]] <= EYE) & (y[model.triangles[0]] > -1.7)
    points = target.project(vertices) * make_column(size, size, 1)
    fragments = rasterise(points, model.triangles[:, keep], size)
    values = fragments.interpolate(np.vstack([grids, attributes], dtype=np.float32))
    visible, mirrored, hairline, shading, coverage, y, z = values[8:]
    strands = sample_noise(30 * (z + 0.5 * y) + 99, 5 * (y - 0.5 * z) + 99)
    hair = smoothstep(hairline + 0.02 * strands, -0.06, 0.06)
    fill = (1 - visible - mirrored) * shading
    weights = coverage * [visible, mirrored, fill * (1 - hair), fill * hair * (1 + 0.15 * strands)]
    weighted_grids = values[:8].reshape(4, 2, -1) * weights[:, None]
    warp = np.zeros((13, size * size), np.float32)
    warp[:12, fragments.pixel] = np.hstack([weighted_grids, weights[:, None]]).reshape(12, -1)
    warp[12, fragments.pixel] = coverage
    return torch.from_numpy(warp).view(13, size, size)


def apply_warp(images: Tensor, warps: Tensor, backdrops: Tensor | float) -> Tensor:
    """Resample `images` (N, C, S, S) in 0-1 through `warps` (N, 13, S, S), over `backdrops`."""
    blurred = avg_pool2d(images, max(1, images.shape[2] // 12), ceil_mode=True)
    sources = [(images, "bicubic"), (images, "bilinear")] + 2 * [(blurred, "bilinear")]
    result = (1 - warps[:, 12:]) * backdrops
    for (source, mode), layer in zip(sources, warps[:, :12].chunk(4, dim=1), strict=True):
        weight = layer[:, 2:]
        grid = (layer[:, :2] / weight.clamp(min=1e-6)).movedim(1, 3)
        result = result + weight * grid_sample(source, grid, mode, "border", align_corners=False)
    return result.clamp(0, 1)


class TurnedPhoto(NamedTuple):
    image: np.ndarray  # uint8 (size, size, 3): the whole head
    crop: np.ndarray  # uint8 (crop_size, crop_size, 3), framed by the crop rule
    landmarks: np.ndarray  # (5, 2) in the pixels of `crop`
    visibility: np.ndarray  # (size, size) in 0-1: where `image` shows what the camera saw


class PhotoTurner:
    """Fit the head once to `landmarks` (5, 2) in a uint8 RGB `image`, then turn it to any pose."""

    def __init__(self, image: np.ndarray, landmarks: np.ndarray, size: int = 192) -> None:
        head = fit_head(landmarks)
        centre = head.scale * (0.5 + 0.5j) + head.offset
        window = Window(centre.real, centre.imag, abs(head.scale), float(np.angle(head.scale)))
        self.head, self.size = head.reframe(window), size
        self.photo = torch.from_numpy(extract_crop(image, window, size)).movedim(2, 0)[None] / 255
        # Inpaint behind the head with a Gaussian-weighted mean of the pixels around it.
        is_outside = build_warp(self.head, self.head, size)[12] < 0.99
        positions = torch.linspace(0, 1, size)
        kernel = (-(((positions - positions[:, None]) / 0.08) ** 2)).exp() + 1e-9
        mean = kernel @ (self.photo * is_outside) @ kernel / (kernel @ is_outside.float() @ kernel)
        self.backdrop = torch.where(is_outside, self.photo, mean)

    def turn(
        self, yaw: float, pitch: float = 0.0, crop_size: int = CLASSIFIER_IMAGE_SIZE
    ) -> TurnedPhoto:
        """Render the head at `yaw` and `pitch`, in degrees from frontal."""
        target = replace(self.head, yaw=yaw, pitch=pitch)
        warp = build_warp(self.head, target, self.size)
        pixels = apply_warp(self.photo, warp[None], self.backdrop)[0]
        image = (255 * pixels).round().byte().movedim(0, 2).contiguous().numpy()
        box, landmarks = (self.size * points for points in target.locate_face())
        window = crop_window(box, landmarks)
        crop = extract_crop(image, window, crop_size)
        return TurnedPhoto(image, crop, window.project(landmarks, crop_size), warp[2].numpy())
