"""How each person shows each expression, as weights on facial actions.

An action is one muscle movement, named after the Facial Action Coding System (FACS). No
expression has a single definition. A person has their own variant of it, shows it strongly or
faintly, and blends in a neighbouring expression, all on top of their own resting face.
That is what makes the labels overlap the way they do in photographs.
"""

import tomllib
from functools import lru_cache

import numpy as np

from ferlib.expressions import EXPRESSIONS
from ferlib.files import ASSETS
from ferlib.heads.seeds import check_seed, make_rng, sample_weighted
from ferlib.heads.shading import lerp

MAX_INTENSITY = 1.5

# Each action's FACS action unit. Where two share a unit, they are two ways of making it.
# fmt: off
UPPER_FACE = {
    "inner_brow_up": 1, "outer_brow_up": 2, "brow_down": 4, "brow_knit": 4, "eyes_wide": 5,
    "cheek_up": 6, "squint": 7, "lid_droop": 43, "look_down": 64,
}
LOWER_FACE = {
    "nose_wrinkle": 9, "upper_lip_up": 10, "lip_curl": 10, "smile": 12, "sharp_smile": 13,
    "dimple": 14, "corners_down": 15, "mouth_arch": 15, "lower_lip_down": 16, "chin_up": 17,
    "pout": 17, "tongue": 19, "stretch": 20, "grimace": 20, "funnel": 22, "lip_press": 24,
    "bare_teeth": 25, "jaw_drop": 26,
}
# fmt: on
ACTIONS = (*UPPER_FACE, *LOWER_FACE)

_TABLES = tomllib.loads((ASSETS / "expressions.toml").read_text(encoding="utf-8"))
VARIANTS, NEIGHBOURS, RESTING = _TABLES["variants"], _TABLES["neighbours"], _TABLES["resting"]


def action_weights(person: int, expression: str, intensity: float = 1.0) -> np.ndarray:
    """Return a weight for each of ACTIONS. At intensity 0 the face is their neutral one."""
    check_seed("person", person)
    if expression not in EXPRESSIONS:
        raise ValueError(f"unknown expression {expression!r}: choose from {', '.join(EXPRESSIONS)}")
    if not 0 <= intensity <= MAX_INTENSITY:
        raise ValueError(f"intensity must be from 0 to {MAX_INTENSITY}, not {intensity!r}")
    rest = _sample_resting_face(person)
    if expression == "neutral":
        return rest.copy()
    # Attenuate the resting face as intensity rises, or its slight smile would mask sadness.
    resting_weight = 1 - 0.6 * min(intensity, 1)
    weights = resting_weight * rest + intensity * _sample_expression(person, expression)
    return weights.astype(np.float32)


@lru_cache(maxsize=4096)
def sample_asymmetry(person: int) -> np.ndarray:
    """For each action, the fraction by which the image's right side exceeds the mean of both."""
    rng = make_rng(person, "lopsidedness")
    brows, mouth, sneer = map(float, rng.normal(0, (0.1, 0.1, 0.22)).clip(-0.4, 0.4))
    return _to_vector(
        dict.fromkeys(("inner_brow_up", "outer_brow_up", "brow_down", "squint"), brows)
        | dict.fromkeys(("smile", "sharp_smile", "dimple", "corners_down", "stretch"), mouth)
        | dict.fromkeys(("nose_wrinkle", "lip_curl"), sneer)
    )


@lru_cache(maxsize=4096)
def _sample_resting_face(person: int) -> np.ndarray:
    rng = make_rng(person, "rest")
    offsets = _to_vector({name: rng.uniform(*bounds) for name, bounds in RESTING.items()})
    return offsets + _sample_variant(rng, "neutral")


@lru_cache(maxsize=4096)
def _sample_expression(person: int, expression: str) -> np.ndarray:
    """The movement away from rest at intensity 1."""
    person_rng = make_rng(person, "habits")  # the same for all of this person's expressions
    expressiveness = person_rng.uniform(0.85, 1.1)
    action_gains = person_rng.uniform(0.75, 1.25, len(ACTIONS))

    rng = make_rng(person, expression)
    variant = _sample_variant(rng, expression)
    variant += rng.uniform(0, 0.35) * (_sample_variant(rng, expression) - variant)
    neighbour = _sample_variant(rng, sample_weighted(rng, NEIGHBOURS[expression]))
    neighbour_weight = rng.uniform(0, 0.42)  # below 0.5, so the label stays correct
    strength = rng.uniform(0.6, 0.75) if rng.random() < 0.2 else rng.uniform(0.85, 1.15)
    upper_face_bias = rng.uniform(-0.2, 0.2)
    emphasis = np.repeat(
        [1 + upper_face_bias, 1 - upper_face_bias], [len(UPPER_FACE), len(LOWER_FACE)]
    )
    blend = lerp(variant, neighbour, neighbour_weight)
    weights = blend * strength * expressiveness * emphasis * action_gains
    return np.minimum(weights, 1.1 * _MAX_WEIGHTS)


def _sample_variant(rng: np.random.Generator, expression: str) -> np.ndarray:
    variants = list(VARIANTS[expression].values())
    return _to_vector(variants[rng.integers(len(variants))])


def _to_vector(weights: dict[str, float]) -> np.ndarray:
    vector = np.zeros(len(ACTIONS), np.float32)
    for name, weight in weights.items():
        vector[ACTIONS.index(name)] = weight
    return vector


# Weights far above any variant's make the mesh intersect itself.
_MAX_WEIGHTS = np.max([_to_vector(v) for each in VARIANTS.values() for v in each.values()], axis=0)
