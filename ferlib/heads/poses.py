"""A person making an expression. None of this depends on the view, so the views share it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ferlib.heads.actions import action_weights, sample_asymmetry
from ferlib.heads.appearance import build_appearance
from ferlib.heads.landmarks import LANDMARKS, get_landmarks
from ferlib.heads.model import (
    EYE,
    LASH,
    LOWER_TEETH,
    TONGUE,
    UPPER_TEETH,
    blend_modes,
    load_head_model,
)
from ferlib.heads.people import sample_person
from ferlib.heads.raster import compute_vertex_normals
from ferlib.heads.shading import smoothstep


@dataclass(frozen=True)
class PosedMesh:
    """The mesh of an `Appearance`, deformed by an expression."""

    weights: np.ndarray  # (A,) on ACTIONS
    vertices: np.ndarray  # (3, V)
    normals: np.ndarray  # (3, V)
    openness: np.ndarray  # (V,)


@lru_cache(maxsize=16, typed=True)
def build_posed_mesh(person: int, expression: str, intensity: float) -> PosedMesh:
    """Deform the mesh, and update its normals and ambient occlusion."""
    weights, displacement = _compute_displacement(person, expression, intensity)
    appearance = build_appearance(person)
    head = slice(displacement.shape[1])  # the hair's vertices come after these, and keep still
    vertices, openness = appearance.vertices.copy(), np.ones_like(appearance.scalp)
    vertices[:, head] += displacement
    openness[head] = _compute_openness(weights, displacement)
    normals = compute_vertex_normals(vertices, appearance.triangles)
    return PosedMesh(weights, vertices, normals, openness)


def compute_posed_landmarks(person: int, expression: str, intensity: float) -> np.ndarray:
    """The (3, L) landmarks, which need neither hair nor paint."""
    _, displacement = _compute_displacement(person, expression, intensity)
    return get_landmarks(sample_person(person).vertices + displacement)


@lru_cache(maxsize=16, typed=True)
def _compute_displacement(
    person: int, expression: str, intensity: float
) -> tuple[np.ndarray, np.ndarray]:
    """The action weights, and how far they move each vertex: more on one side than the other."""
    model, weights = load_head_model(), action_weights(person, expression, intensity)
    side = 2 * smoothstep(model.template[0], -0.25, 0.25) - 1
    asymmetric = blend_modes(weights * sample_asymmetry(person), model.action_modes)
    return weights, blend_modes(weights, model.action_modes) + side * asymmetric


def _compute_openness(weights: np.ndarray, displacement: np.ndarray) -> np.ndarray:
    """The baked ambient occlusion, reduced on the eyes and teeth, which would be too dark."""
    model = load_head_model()
    openness = (model.openness + blend_modes(weights, model.action_openness)).clip(0, 1)
    lift = dict(zip(LANDMARKS, get_landmarks(displacement)[1], strict=True))
    lips_apart = 0.15 + 0.85 * smoothstep(lift["upper_lip"] - lift["lower_lip"], 0, 0.045)
    openness[model.part == UPPER_TEETH] = 1.2 * lips_apart
    openness[model.part == LOWER_TEETH] = 0.65 * lips_apart
    openness[model.part == TONGUE] += 0.1
    openness[model.part == EYE] = 0.4 + 0.6 * openness[model.part == EYE]
    openness[model.part == LASH] = 1
    return openness
