"""One image, from seed to pixels: deform, project, rasterise, paint, shade, downsample."""

import math
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from ferlib.heads.appearance import build_appearance
from ferlib.heads.camera import build_rotation, project
from ferlib.heads.landmarks import LANDMARKS, compute_face_box, compute_visibility
from ferlib.heads.model import HAIR
from ferlib.heads.paint import paint_fragments
from ferlib.heads.poses import build_posed_mesh, compute_posed_landmarks
from ferlib.heads.raster import rasterise
from ferlib.heads.scenes import compute_shading, render_backdrop, sample_lighting
from ferlib.heads.seeds import check_seed
from ferlib.heads.shading import GAMMA, make_column, smoothstep

MIN_SIZE, MAX_SIZE = 8, 1024
Window = tuple[float, float, float]

# Once it has freed a block this large, glibc keeps a frame's 9 MB of scratch arrays for the next
# frame. Otherwise it asks the kernel for them afresh each time, which is a third of the cost.
np.empty(16 * 2**20, np.uint8)


@dataclass(frozen=True)
class Frame:
    """An image and its exact geometry, in pixels from the top-left corner of the image."""

    image: np.ndarray  # uint8 (size, size, 3)
    landmarks: np.ndarray  # float32 (5, 2) x, y of the eyes, nose and mouth corners, as MTCNN's
    visible: np.ndarray  # bool (5,) inside the image, and behind neither head nor hair
    box: np.ndarray  # float32 (4,) x0, y0, x1, y1
    all_landmarks: np.ndarray  # float32 (L, 2) in the order of LANDMARKS
    all_visible: np.ndarray  # bool (L,)

    @property
    def named_landmarks(self) -> dict[str, np.ndarray]:
        """Each landmark's x, y by its name."""
        return dict(zip(LANDMARKS, self.all_landmarks, strict=True))


def render(
    person: int = 0,
    expression: str = "neutral",
    *,
    intensity: float = 1.0,
    yaw: float = 0.0,
    pitch: float = 0.0,
    size: int = 128,
    scene: int | None = None,
    window: Window | None = None,
) -> Frame:
    """Render a person. The same arguments always give the same frame.

    Positive `yaw` turns the nose to the image's right and positive `pitch` looks up, in degrees.
    `scene` seeds the light and backdrop, and is the person's own number unless given. `window`
    is (centre x, centre y, side) in fractions of the default frame, and may reach outside it.
    """
    intensity = float(intensity)
    mesh, rotation = build_posed_mesh(person, expression, intensity), build_rotation(yaw, pitch)
    scene = person if scene is None else scene
    check_seed("scene", scene)
    if not isinstance(size, Integral) or not MIN_SIZE <= size <= MAX_SIZE:
        raise ValueError(f"size must be an integer from {MIN_SIZE} to {MAX_SIZE}, not {size!r}")
    size = int(size)
    left, top, side = _parse_window((0.5, 0.5, 1.0) if window is None else window)

    appearance = build_appearance(person)
    points = project(mesh.vertices, rotation)
    landmarks = project(compute_posed_landmarks(person, expression, intensity), rotation)
    is_unoccluded = compute_visibility(points, appearance.triangles, landmarks)

    # Supersample to anti-alias edges; small images need more samples to resolve the brows.
    samples = 1 if size > 512 else max(2, math.ceil(96 / size))
    corner, zoom = make_column(left, top, 0), make_column(size / side, size / side, 1)
    points = (points - corner) * zoom * make_column(samples, samples, 1)
    fragments = rasterise(points, appearance.triangles, size * samples, appearance.two_sided)

    lighting, normals = sample_lighting(scene), rotation @ mesh.normals
    inside_hair = (appearance.part == HAIR) * smoothstep(normals[2], 0, -0.4)
    light, gloss = compute_shading(lighting, normals, mesh.openness * (1 - 0.7 * inside_hair))
    highlight_offset = float(lighting.direction @ rotation[:, 0])
    buffer = paint_fragments(appearance, mesh.weights, fragments, gloss, highlight_offset)
    colour = buffer.colour * fragments.interpolate(light) + buffer.gloss

    steps = (np.arange(size, dtype=np.float32) + 0.5) * (side / size)
    backdrop = render_backdrop(scene, left + steps, top + steps)
    image = _resolve_samples(colour, fragments.pixel, backdrop, size, samples)

    landmarks = (landmarks - corner) * zoom
    visible = is_unoccluded & ((landmarks[:2] >= 0) & (landmarks[:2] <= size)).all(0)
    positions, box = landmarks[:2].T.copy(), compute_face_box(landmarks, rotation)
    return Frame(image, positions[:5], visible[:5], box, positions, visible)


def locate(
    person: int = 0,
    expression: str = "neutral",
    *,
    intensity: float = 1.0,
    yaw: float = 0.0,
    pitch: float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """The (4,) box and (5, 2) landmarks in fractions of the default frame, without rendering."""
    rotation = build_rotation(yaw, pitch)
    landmarks = project(compute_posed_landmarks(person, expression, float(intensity)), rotation)
    return compute_face_box(landmarks, rotation), landmarks[:2, :5].T.copy()


def _parse_window(window: Window) -> Window:
    """The window's left, top and side."""
    if len(window) != 3 or not (abs(window[0]) <= 10 and abs(window[1]) <= 10):
        raise ValueError(f"window must be (centre x, centre y, side) as fractions, not {window!r}")
    x, y, side = map(float, window)
    if not 0.01 <= side <= 10:
        raise ValueError(f"a window's side must be from 0.01 to 10 frames, not {side!r}")
    return x - side / 2, y - side / 2, side


def _resolve_samples(
    colour: np.ndarray, sample: np.ndarray, backdrop: np.ndarray, size: int, samples: int
) -> np.ndarray:
    """Average the samples in each pixel, composite over `backdrop`, and gamma-encode to uint8."""
    pixel_indices = np.arange(size * samples) // samples
    pixel = np.add.outer(pixel_indices * size, pixel_indices).take(sample)
    uncovered_counts = samples**2 - np.bincount(pixel, minlength=size * size)
    total = np.array([np.bincount(pixel, channel, size * size) for channel in colour], np.float32)
    image = (total + backdrop * uncovered_counts.astype(np.float32)) / samples**2
    encoded = (255 * image.clip(0, 1) ** (1 / GAMMA) + 0.5).astype(np.uint8)
    return np.ascontiguousarray(encoded.T).reshape(size, size, 3)
