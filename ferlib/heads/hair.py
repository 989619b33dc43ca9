"""Hair: a hairline painted on the scalp, a shell that stands off the skull, and perhaps a bun."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from ferlib.heads.model import SKIN, load_head_model
from ferlib.heads.people import Person
from ferlib.heads.seeds import make_rng, sample_weighted
from ferlib.heads.shading import (
    gaussian,
    interpolate_knots,
    lerp,
    make_column,
    sample_noise,
    smoothstep,
)

CENTRE = make_column(0, 0.25, -0.68)  # of the skull
COLUMNS, ROWS = 97, 13  # of the shell's grid: round the head, and from the crown down


@dataclass(frozen=True)
class Style:
    """A haircut. Heights are y, so the brows are at 0.2 and the chin at -1."""

    weights: tuple[float, float]  # sampling weights for masculine and for feminine faces
    thickness: float = 0.0  # with none, the hair is only a texture
    fringe: float | None = None  # the height it falls to over the forehead
    length: float | None = None  # the height it hangs to over the ears
    bun: bool = False
    curly: bool = False
    bald: bool = False


STYLES = {
    "bald": Style((1, 0), bald=True),
    "cropped": Style((2, 0.3), curly=True),
    "short": Style((4, 0.7), thickness=0.12),
    "fringe": Style((2, 0.7), thickness=0.12, fringe=0.44),
    "curls": Style((1.5, 1.5), thickness=0.26, curly=True),
    "bun": Style((0.3, 2.5), thickness=0.07, bun=True),
    "bob": Style((0.2, 2), thickness=0.14, fringe=0.38, length=-0.85),
    "long": Style((0.3, 3), thickness=0.13, length=-1.6),
}


@dataclass(frozen=True)
class Haircut:
    """A style as one person wears it."""

    style: Style
    forehead: float  # the height of the hairline in front
    temples: float  # how far it has receded at the sides; negative for a rounded line
    parting: float  # x


def sample_haircut(person: Person) -> Haircut:
    """Choose this person's hair."""
    rng = make_rng(person.seed, "haircut")
    weights = {name: style.weights[person.feminine] for name, style in STYLES.items()}
    return Haircut(
        style=STYLES[sample_weighted(rng, weights)],
        forehead=rng.uniform(0.61, 0.72) + (0 if person.feminine else 0.05 * person.age),
        temples=-0.07 if person.feminine else rng.uniform(-0.03, 0.12) * person.age,
        parting=rng.uniform(-0.3, 0.3),
    )


def compute_hairline_distance(haircut: Haircut, points: np.ndarray) -> np.ndarray:
    """How far each point of the skin lies inside the hair; negative on bare skin."""
    x, y, z = points - CENTRE
    return y + CENTRE[1] - _compute_hairline(haircut, np.arctan2(x, z))


def build_hair_mesh(haircut: Haircut, person: Person) -> tuple[np.ndarray, np.ndarray]:
    """The (3, M) vertices and (3, T) triangles of the hair that has geometry of its own."""
    if not haircut.style.thickness:
        return np.zeros((3, 0), np.float32), np.zeros((3, 0), np.intp)
    skull = _fit_skull(person)
    vertices = _build_shell(haircut, skull, person.seed)
    triangles = _triangulate_grid(ROWS, COLUMNS)
    if haircut.style.bun:
        polar = np.array([make_rng(person.seed, "bun").uniform(0.6, 1.7)])
        outward = _to_directions(polar, np.array([np.pi]))
        centre = CENTRE + outward * (_compute_monomials(outward) @ skull + 0.2)
        ball = _to_directions(np.linspace(0, np.pi, 9)[:, None], np.linspace(-np.pi, np.pi, 17))
        triangles = np.hstack([triangles, _triangulate_grid(9, 17) + vertices.shape[1]])
        vertices = np.hstack([vertices, centre + 0.32 * ball.reshape(3, -1)])
    return vertices.astype(np.float32), triangles


def _compute_hairline(haircut: Haircut, azimuth: np.ndarray) -> np.ndarray:
    """The hairline's height at each angle round the head: forehead, temple, ear, nape."""
    forehead, temples = haircut.forehead, haircut.temples
    front = {0: forehead, 0.5: forehead + temples, 0.8: 0.45 + temples}
    side = {1.05: 0.2, 1.25: -0.03, 1.42: -0.1, 1.55: 0.1, 1.9: 0.05, 2.2: -0.45, 3.2: -0.7}
    return interpolate_knots(np.abs(azimuth), front | side)


def _build_shell(haircut: Haircut, skull: np.ndarray, seed: int) -> np.ndarray:
    """Place a line of vertices from the crown to the hair's edge, at each angle round the head."""
    style, rng = haircut.style, make_rng(seed, "shell")
    azimuth = np.linspace(-np.pi, np.pi, COLUMNS)
    edge = _compute_hairline(haircut, azimuth) + 0.03
    loose, hanging = np.zeros(COLUMNS), np.zeros(COLUMNS)  # 0 where it ends by meeting the skin
    if style.fringe is not None:
        loose = smoothstep(np.abs(azimuth), 1.15, 0.9)
        edge = lerp(edge, np.minimum(edge, style.fringe + 0.35 * haircut.parting * azimuth), loose)
    if style.length is not None:
        hanging = smoothstep(np.abs(azimuth), 0.95, 1.35) ** 2
        edge = lerp(edge, np.array(style.length + rng.uniform(-0.15, 0.15)), hanging)
        loose = np.maximum(loose, smoothstep(np.abs(azimuth), 0.6, 1.0))
    edge = edge + loose * rng.normal(0, 0.018, COLUMNS)

    # Follow the skull down to the edge. Hanging hair leaves it where it is widest.
    departure_height = np.maximum(edge, 0.15) if style.length is not None else edge
    last = np.full(COLUMNS, np.pi / 2)
    for _ in range(3):
        radius = _compute_monomials(_to_directions(last, azimuth)) @ skull
        last = np.arccos(((departure_height - CENTRE[1]) / radius).clip(-0.75, 1))
    arc = np.linspace(0, 1, ROWS)[:, None] ** 0.8 * (last + departure_height - edge)
    outward = _to_directions(np.minimum(arc, last), azimuth)
    drop = np.maximum(arc - last, 0)
    radius = _compute_monomials(outward) @ skull

    x, y, z = outward
    to_edge = arc[-1] - arc
    fullness = smoothstep(to_edge, 0, 0.2 + style.thickness / 2) ** 0.7
    fullness = lerp(fullness, np.maximum(fullness, 0.5 + 0.5 * hanging), loose)
    noise = sample_noise(3 * x + 9, 2 * y + 3 * z + seed % 64 + 9)
    thickness_scale = 1 + (0.05 if style.curly else 0.07) * noise
    if not style.curly:
        thickness_scale *= 1 - 0.35 * gaussian(x - haircut.parting, 0.12) * smoothstep(z, -0.4, 0)
    if style.length is None:
        thickness_scale *= 0.5 + 0.5 * smoothstep(y, -0.1, 0.6)  # shorter at the back and sides
    thickness = style.thickness * rng.uniform(0.8, 1.25) * thickness_scale
    flare = 0.07 * np.sin(np.pi * (drop / (drop[-1] + 0.2)))
    points = outward * (radius + (thickness + 0.02) * fullness - 0.02 + flare)
    points[1] -= drop
    points[:, :, -1] = points[:, :, 0]  # close the seam at the back
    return CENTRE + points.reshape(3, -1)


def _fit_skull(person: Person) -> np.ndarray:
    """The skull's radius as a polynomial in the direction from its centre, by least squares."""
    model = load_head_model()
    _, y, z = model.template
    scalp = (y > 0.15) | ((z < -0.95) & (y > -0.7)) | ((z < -0.2) & (y > -0.15))
    offsets = person.vertices[:, scalp & (model.part == SKIN) & (model.ears < 0.02)] - CENTRE
    radius = np.linalg.norm(offsets, axis=0)
    monomials = _compute_monomials(offsets / radius).astype(float)
    return np.linalg.lstsq(monomials, radius, rcond=1e-4)[0]


def _compute_monomials(directions: np.ndarray) -> np.ndarray:
    """Monomials up to degree 4, even in x because the skull is symmetric."""
    x, y, z = ([np.ones_like(a), a, a * a, a * a * a, np.square(a * a)] for a in directions)
    powers = [(i, j, k) for i, j, k in product((0, 2), range(5), range(5)) if i + j + k <= 4]
    return np.stack([x[i] * y[j] * z[k] for i, j, k in powers], -1)


def _to_directions(polar: np.ndarray, azimuth: np.ndarray) -> np.ndarray:
    """Unit vectors, `polar` radians down from straight up and `azimuth` round from the front."""
    polar, azimuth = np.broadcast_arrays(polar, azimuth)
    level = np.sin(polar)
    return np.stack([level * np.sin(azimuth), np.cos(polar), level * np.cos(azimuth)])


def _triangulate_grid(rows: int, columns: int) -> np.ndarray:
    corner = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].ravel()
    below = corner + columns
    return np.hstack([[corner, below, below + 1], [corner, below + 1, corner + 1]])
