"""How a person looks in every picture of them: colouring, brows, beard and hair, built once."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ferlib.heads.hair import Haircut, build_hair_mesh, compute_hairline_distance, sample_haircut
from ferlib.heads.model import EYE, HAIR, LASH, SKIN, TONGUE, load_head_model
from ferlib.heads.people import Person, sample_person
from ferlib.heads.raster import compute_vertex_normals
from ferlib.heads.seeds import make_rng, sample_weighted
from ferlib.heads.shading import (
    decode_rgb,
    gaussian,
    interpolate_knots,
    lerp,
    make_column,
    normalise,
    sample_noise,
    smoothstep,
)

SKIN_TONES = {0: (238, 198, 180), 0.3: (218, 172, 140), 0.65: (165, 116, 86), 1: (108, 73, 57)}
# The first two of each are the dark ones, which go with any skin.
HAIR_COLOURS = [(30, 25, 24), (54, 38, 30), (92, 63, 42), (178, 140, 90), (132, 70, 40)]
IRIS_COLOURS = [(62, 38, 24), (88, 56, 30), (84, 112, 136), (92, 106, 70)]
BEARDS = {"none": 4.5, "stubble": 2.5, "full": 1.5, "goatee": 0.8, "moustache": 0.7}


@dataclass(frozen=True)
class Appearance:
    """A whole mesh, the head's vertices and then the hair's, and its colours."""

    person: Person
    haircut: Haircut
    vertices: np.ndarray  # (3, V)
    triangles: np.ndarray  # (3, T)
    two_sided: np.ndarray  # (T,) lashes and loose hair are sheets, seen from both sides
    part: np.ndarray  # (V,)
    template_position: np.ndarray  # (3, V) see HeadModel.template
    colour: np.ndarray  # (3, V)
    scalp: np.ndarray  # (V,) distance inside the hairline
    beard: np.ndarray  # (V,) from 0 to 1
    hair_colour: np.ndarray
    iris_colour: np.ndarray
    shirt_colour: np.ndarray
    brow_colour: np.ndarray
    brow_height: float
    brow_width: float
    brow_arch: float


@lru_cache(maxsize=128)
def build_appearance(seed: int) -> Appearance:
    """Sample the appearance of the person numbered `seed`."""
    model, person, rng = load_head_model(), sample_person(seed), make_rng(seed, "look")
    is_fair = person.skin_tone < 0.3
    hair_colour = decode_rgb(*HAIR_COLOURS[rng.integers(len(HAIR_COLOURS) if is_fair else 2)])
    grey = float(smoothstep(person.age, 0.75, 1)) * rng.uniform(0.2, 1)
    haircut, beard = sample_haircut(person), _sample_beard_density(person)

    head = _adjust_for_hair(person, haircut, beard)
    hair, hair_triangles = build_hair_mesh(haircut, person)
    padding = (0, hair.shape[1])
    vertices = np.hstack([head, hair])
    triangles = np.hstack([model.triangles, hair_triangles + head.shape[1]])
    part = np.pad(model.part, padding, constant_values=HAIR)
    has_loose_hair = haircut.style.length is not None or haircut.style.fringe is not None
    is_two_sided = (part == LASH) | ((part == HAIR) & (vertices[1] < 0.6) & has_loose_hair)
    is_scalp = (model.part == SKIN) & (model.inside_mouth < 0.1) & (not haircut.style.bald)
    hairline_distance = compute_hairline_distance(haircut, person.vertices) - 0.6 * model.ears
    scalp = np.where(is_scalp, hairline_distance, -1)
    return Appearance(
        person=person,
        haircut=haircut,
        vertices=vertices,
        triangles=triangles,
        two_sided=is_two_sided[triangles].any(0),
        part=part,
        template_position=np.hstack([model.template, hair]),
        colour=np.pad(_sample_vertex_colours(person, haircut), ((0, 0), padding)),
        scalp=np.pad(scalp, padding, constant_values=1),
        beard=np.pad(beard, padding),
        hair_colour=lerp(hair_colour, decode_rgb(160, 156, 152), grey),
        iris_colour=decode_rgb(*IRIS_COLOURS[rng.integers(len(IRIS_COLOURS) if is_fair else 2)]),
        shirt_colour=decode_rgb(*(rng.uniform(60, 190) + rng.uniform(-35, 35, 3))),
        brow_colour=lerp(hair_colour * 0.5, decode_rgb(90, 85, 82), grey),
        brow_height=rng.uniform(0.16, 0.19),
        brow_width=rng.uniform(0.022, 0.032) + (0 if person.feminine else 0.01),
        brow_arch=rng.uniform(0.005, 0.03) + (0.018 if person.feminine else 0),
    )


def _adjust_for_hair(person: Person, haircut: Haircut, beard: np.ndarray) -> np.ndarray:
    """Thicken the beard area, shorten the lashes, and flatten the ears under long hair."""
    model = load_head_model()
    x, y, _ = model.template
    displacement = 0.05 * smoothstep(beard, 0.6, 1) * smoothstep(y, -0.75, -1)
    normals = compute_vertex_normals(person.vertices, model.triangles)
    vertices = person.vertices + displacement * normals
    for side in (x < 0, x > 0):
        eye = vertices[:, side & (model.part == EYE)].mean(1, keepdims=True)
        lashes = side & (model.part == LASH)
        offsets = vertices[:, lashes] - eye
        distances = np.linalg.norm(offsets, axis=0)
        trimmed = lerp(distances.min(), distances, 0.7 if person.feminine else 0.5)
        vertices[:, lashes] = eye + normalise(offsets) * trimmed
    if haircut.style.length is not None:
        root = np.abs(vertices[0, model.ears > 0.5]).min()
        flattened = vertices[0].clip(-root, root)
        vertices[0] = lerp(vertices[0], flattened, smoothstep(model.ears, 0, 0.3))
    return vertices


def _sample_beard_density(person: Person) -> np.ndarray:
    """The beard's density at each vertex."""
    model, rng = load_head_model(), make_rng(person.seed, "beard")
    kind = "none" if person.feminine else sample_weighted(rng, BEARDS)
    x, y, z = model.template
    x = np.abs(x)
    top = interpolate_knots(x, {0: -0.45, 0.18: -0.46, 0.35: -0.56, 0.55: -0.48, 0.72: -0.1})
    region = smoothstep(top - y, 0, 0.12) * smoothstep(y, -1.35, -1.12)
    region *= smoothstep(z + 0.3 * y, -0.85, -0.65)
    facial_skin = smoothstep(model.lips, 0.6, 0) * (1 - model.ears) * (1 - model.inside_mouth)
    region *= facial_skin * (model.part == SKIN)
    near_mouth = smoothstep(x, 0.36, 0.26) * smoothstep(z, -0.2, 0)
    if kind == "goatee":
        return 0.85 * region * near_mouth
    if kind == "moustache":
        return 0.9 * region * near_mouth * smoothstep(y, -0.72, -0.64)
    return region * {"none": 0, "stubble": rng.uniform(0.2, 0.55), "full": 0.92}[kind]


def _sample_vertex_colours(person: Person, haircut: Haircut) -> np.ndarray:
    """The colours that change slowly enough to be painted on vertices rather than on pixels."""
    model, rng, tone = load_head_model(), make_rng(person.seed, "complexion"), person.skin_tone
    x, y, z = model.template
    channels = np.array(list(SKIN_TONES.values())).T
    skin = decode_rgb(*(np.interp(tone, list(SKIN_TONES), channel) for channel in channels))
    skin *= make_column(*rng.uniform(0.96, 1.04, 3))
    colour = skin * (1 + 0.025 * sample_noise(7 * x + rng.uniform(20, 80), 7 * y + 4 * z + 40))

    x, front = np.abs(x), smoothstep(z, -0.5, -0.2)
    cheeks = gaussian(x - 0.42, 0.2) * gaussian(y + 0.33, 0.2)
    nose = 0.7 * gaussian(x, 0.14) * gaussian(y + 0.33, 0.14)
    blush = rng.uniform(0.3, 0.8) * (cheeks + nose) * front + 0.6 * model.ears
    colour = lerp(colour, colour * make_column(1.02, 0.74, 0.74), blush)
    sockets = rng.uniform(0.3, 0.7) * gaussian(x - 0.29, 0.19) * gaussian(y - 0.01, 0.115) * front
    colour = lerp(colour, colour * make_column(0.66, 0.58, 0.6), sockets)
    lid_rims = smoothstep(model.openness, 0.5, 0.15) * gaussian(x - 0.3, 0.25) * gaussian(y, 0.15)
    colour = lerp(colour, colour * make_column(0.5, 0.33, 0.33), lid_rims * front)
    if (fringe := haircut.style.fringe) is not None:
        colour *= 1 - 0.45 * smoothstep(y, fringe - 0.12, fringe + 0.1)
    if (length := haircut.style.length) is not None:
        colour *= 1 - 0.6 * smoothstep(z, -0.15, -0.7) * smoothstep(y, length - 0.4, length)

    lips = skin * make_column(0.72 - 0.06 * tone, 0.41 + 0.07 * tone, 0.45 + 0.25 * tone)
    if person.feminine and rng.random() < 0.5:
        lips *= make_column(1, 0.72, 0.82)
    colour = lerp(colour, lips, model.lips * rng.uniform(0.75, 1))
    colour = lerp(colour, decode_rgb(105, 40, 42), model.inside_mouth)
    colour[:, model.part == TONGUE] = decode_rgb(190, 100, 104)
    colour[:, model.part == LASH] = decode_rgb(22, 16, 14)
    return colour
