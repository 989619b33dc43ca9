"""Detail finer than the mesh, painted pixel by pixel: brows, wrinkles, hair, eyes and teeth.

Each pixel has a position on the template head, whatever the person, expression or view, so a brow
painted at a fixed template position moves with the skin. Each function selects its own few pixels
before any arithmetic, which accounts for most of the renderer's speed.
"""

from dataclasses import dataclass

import numpy as np

from ferlib.heads.actions import ACTIONS
from ferlib.heads.appearance import Appearance
from ferlib.heads.model import EYE, LOWER_TEETH, SKIN, UPPER_TEETH
from ferlib.heads.raster import Fragments
from ferlib.heads.shading import (
    decode_rgb,
    gaussian,
    interpolate_knots,
    lerp,
    sample_noise,
    smoothstep,
)

PUPIL_X = 0.305
SMILE_LINE = {-0.85: 0.31, -0.7: 0.335, -0.6: 0.315, -0.5: 0.255, -0.42: 0.195, -0.33: 0.14}  # y: x


@dataclass(frozen=True)
class ShadingBuffer:
    """The P pixels being painted. The paint functions change `colour` and `gloss` in place."""

    part: np.ndarray  # (P,)
    template_position: np.ndarray  # (3, P)
    colour: np.ndarray  # (3, P) before lighting
    gloss: np.ndarray  # (P,) the highlight that is added after lighting

    def blend_colour(self, pixels: np.ndarray, colour: np.ndarray, amount: np.ndarray) -> None:
        """Blend a matt `colour` into `pixels` with opacity `amount`."""
        for channel, value in zip(self.colour, colour, strict=True):
            channel[pixels] = lerp(channel[pixels], value, amount)
        self.gloss[pixels] *= 1 - 0.7 * amount

    def darken(self, pixels: np.ndarray, depth: np.ndarray) -> None:
        """Darken `pixels`, the red least, as a fold of skin does."""
        for channel, factor in zip(self.colour, (0.85, 1, 1), strict=True):
            channel[pixels] *= 1 - factor * depth


def paint_fragments(
    appearance: Appearance,
    weights: np.ndarray,
    fragments: Fragments,
    gloss: np.ndarray,
    highlight_offset: float,
) -> ShadingBuffer:
    """Paint every covered pixel. `highlight_offset` shifts the eyes' highlight rightwards."""
    buffer = ShadingBuffer(
        part=appearance.part.take(fragments.corners[0]),
        template_position=fragments.interpolate(appearance.template_position),
        colour=fragments.interpolate(appearance.colour),
        gloss=fragments.interpolate(gloss[None])[0],
    )
    activations = dict(zip(ACTIONS, weights.clip(0, 1.3).tolist(), strict=True))
    _paint_forehead(buffer, appearance, activations)
    _paint_midface(buffer, appearance, activations)
    if appearance.beard.any():
        _paint_beard(buffer, appearance, fragments.interpolate(appearance.beard[None])[0])
    _paint_shirt(buffer, appearance)
    _paint_hair(buffer, appearance, fragments.interpolate(appearance.scalp[None])[0])
    _paint_eyes(buffer, appearance, highlight_offset)
    _paint_teeth(buffer)
    return buffer


def _select_face_pixels(buffer: ShadingBuffer, low: float, high: float) -> np.ndarray:
    _, y, z = buffer.template_position
    return np.flatnonzero((buffer.part == SKIN) & (z > -0.2) & (low < y) & (y < high))


def _compute_stripes(phase: np.ndarray) -> np.ndarray:
    return np.square(0.5 + 0.5 * np.cos(phase))


def _paint_forehead(
    buffer: ShadingBuffer, appearance: Appearance, activations: dict[str, float]
) -> None:
    """Forehead lines, frown lines, and the brows over them."""
    pixels = _select_face_pixels(buffer, 0.03, 0.75)
    signed_x, y, _ = buffer.template_position.take(pixels, 1)
    x = np.abs(signed_x)
    age = appearance.person.age
    inner_raise, outer_raise = activations["inner_brow_up"], activations["outer_brow_up"]

    distortion = 0.007 * np.sin(9 * signed_x + appearance.person.seed % 7 + 11 * y)
    middle = min(1.2, inner_raise + 0.5 * outer_raise) + 0.3 * age
    raised = middle * gaussian(x, 0.27) + outer_raise * gaussian(x - 0.33, 0.18)
    stripes = _compute_stripes(62 * (y + 0.12 * x * x + distortion))
    forehead_lines = 0.2 * stripes * gaussian(y - 0.42, 0.16) * raised
    knit = min(1.3, activations["brow_knit"] + 0.7 * activations["brow_down"])
    frown = 0.36 * knit * gaussian(x - 0.031 - 0.08 * y, 0.017) * gaussian(y - 0.19, 0.1)
    buffer.darken(pixels, (0.6 + 0.6 * age) * (forehead_lines + frown))

    along = (x - 0.085) / 0.47  # 0 at the brow's inner end, 1 at its tail
    t = along.clip(0, 1)
    arch = appearance.brow_arch * np.sin(np.pi * t**1.3)
    centre = appearance.brow_height + arch - 0.035 * t * t * t
    width = appearance.brow_width * (1.1 - 0.7 * t * t)
    brow = smoothstep(np.abs(y - centre) / width, 1.35, 0.55)
    brow *= smoothstep(along, -0.06, 0.12) * smoothstep(along, 1.04, 0.85)
    hairs = (0.9 + 0.06 * sample_noise(90 * x - 70 * y + 64, 25 * y)).clip(0, 1)
    buffer.blend_colour(pixels, appearance.brow_colour, brow * hairs)


def _paint_midface(
    buffer: ShadingBuffer, appearance: Appearance, activations: dict[str, float]
) -> None:
    """The fold from nose to mouth, the wrinkles on the nose, and the creases under the eyes."""
    pixels = _select_face_pixels(buffer, -0.85, 0.12)
    x, y, _ = buffer.template_position.take(pixels, 1)
    x = np.abs(x)
    sneer = activations["nose_wrinkle"] + 0.4 * activations["lip_curl"]
    smile = activations["smile"] + activations["sharp_smile"]

    outside = x - interpolate_knots(y, SMILE_LINE)
    fold = gaussian(np.maximum(outside, -2.2 * outside), 0.04) * gaussian(y + 0.53, 0.17)
    fold *= min(0.42, 0.06 * appearance.person.age + 0.28 * smile + 0.28 * sneer)
    stripes = _compute_stripes(90 * (y - 0.9 * x))
    nose = 0.36 * sneer * stripes * gaussian(y + 0.05, 0.1) * gaussian(x, 0.15)
    bags = gaussian(y + 0.125 - 1.6 * np.square(x - 0.31), 0.018) * gaussian(x - 0.33, 0.14)
    bags *= 0.08 * appearance.person.age + 0.2 * activations["cheek_up"]
    buffer.darken(pixels, fold + nose + bags)


def _paint_beard(buffer: ShadingBuffer, appearance: Appearance, density: np.ndarray) -> None:
    pixels = np.flatnonzero(density > 0.02)
    x, y, z = buffer.template_position.take(pixels, 1)
    grain = sample_noise(70 * (np.abs(x) - z + 1), 30 * (y + 2))
    amount = (density[pixels] * (1.05 + 0.09 * grain)).clip(0, 0.97)
    buffer.blend_colour(pixels, 0.8 * appearance.hair_colour * (1 + 0.15 * grain), amount)


def _paint_shirt(buffer: ShadingBuffer, appearance: Appearance) -> None:
    pixels = np.flatnonzero((buffer.template_position[1] < -1.25) & (buffer.part == SKIN))
    _, y, z = buffer.template_position.take(pixels, 1)
    collar = -1.27 - 0.42 * smoothstep(z, -1.4, -0.45)
    buffer.blend_colour(pixels, appearance.shirt_colour, smoothstep(collar - y, 0, 0.02))


def _paint_hair(buffer: ShadingBuffer, appearance: Appearance, scalp: np.ndarray) -> None:
    pixels = np.flatnonzero(scalp > -0.08)
    x, y, z = buffer.template_position.take(pixels, 1)
    style = appearance.haircut.style
    if style.curly:
        across, up = 20 * (x + 4), 20 * (y + 4)  # triplanar noise, so that no side is stretched
        back = 20 * (z + 4)
        strands = 0.65 * (
            sample_noise(across, up) + sample_noise(up, back) + sample_noise(back, across)
        )
    else:  # strands run outwards from the parting, and then down
        angle = np.arctan2(x - appearance.haircut.parting * smoothstep(y, 0.3, 0.9), z + 0.75)
        fine_strands = sample_noise(45 * (angle + 4), 2 * (y + 4))
        strands = 0.7 * fine_strands + 0.6 * sample_noise(11 * (angle + 4), y + 9)
    opacity = 1 if style.thickness else 0.9
    amount = opacity * smoothstep(scalp[pixels] + 0.012 * strands, -0.05, 0.07)
    buffer.blend_colour(pixels, appearance.hair_colour * (1 + 0.25 * strands).clip(0.3, 2), amount)
    buffer.gloss[pixels] *= 1 + amount * (0.45 * strands.clip(-2, 2) - 0.5 * style.curly).clip(-1)


def _paint_eyes(buffer: ShadingBuffer, appearance: Appearance, highlight_offset: float) -> None:
    pixels = np.flatnonzero(buffer.part == EYE)
    x, y, _ = buffer.template_position.take(pixels, 1)
    x = x - np.sign(x) * PUPIL_X
    radius = np.hypot(x, y - 0.004)
    iris = appearance.iris_colour * (1.25 - 0.9 * smoothstep(radius, 0.04, 0.062))
    eye = lerp(decode_rgb(228, 220, 214), iris, smoothstep(radius, 0.066, 0.058))
    buffer.colour[:, pixels] = lerp(eye, decode_rgb(10, 8, 8), smoothstep(radius, 0.027, 0.02))
    buffer.gloss[pixels] = 0.7 * gaussian(np.hypot(x - 0.035 * highlight_offset, y - 0.02), 0.01)


def _paint_teeth(buffer: ShadingBuffer) -> None:
    pixels = np.flatnonzero((buffer.part == UPPER_TEETH) | (buffer.part == LOWER_TEETH))
    x, y, z = buffer.template_position.take(pixels, 1)
    x, upper = np.abs(x), buffer.part[pixels] == UPPER_TEETH
    arc_length = x + 0.35 * (0.26 - z).clip(0)
    gaps = _compute_stripes(2 * np.pi * arc_length / np.where(upper, 0.078, 0.056)) ** 5
    enamel = decode_rgb(238, 230, 212) * (1 - 0.35 * gaps) * (1 - 0.85 * smoothstep(x, 0.12, 0.29))
    gums = np.where(upper, smoothstep(y + 0.02 * gaps, -0.555, -0.54), smoothstep(y, -0.765, -0.78))
    buffer.colour[:, pixels] = lerp(enamel, decode_rgb(185, 100, 102), gums)
    buffer.gloss[pixels] = 0
