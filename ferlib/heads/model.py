"""The baked head: one mesh, and its linear modes of identity and of facial action.

    vertices = mean + identity @ identity_modes + action weights @ action_modes

Lengths are in decimetres from midway between the eyeballs' centres. Seen from the front, x runs
to the right, y up and z towards the viewer. `scripts/bake_head.py` makes the file.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from safetensors.numpy import load_file

from ferlib.files import ASSETS

FORMAT = 1
SKIN, EYE, UPPER_TEETH, LOWER_TEETH, TONGUE, LASH, HAIR = range(7)


@dataclass(frozen=True)
class HeadModel:
    """Arrays over the mesh's N vertices."""

    triangles: np.ndarray  # (3, T) vertex indices, anticlockwise from outside
    part: np.ndarray  # (N,) SKIN, EYE, ...
    template: np.ndarray  # (3, N) each vertex's fixed position, used as its texture coordinate
    mean: np.ndarray  # (3, N) the average person
    identity_modes: np.ndarray  # (30, 3, N) principal components of head shape
    trait_effects: np.ndarray  # (4, 30) how sex, age and ancestry shift the identity
    identity_spread: np.ndarray  # (30, 30) Cholesky factor of the residual covariance
    action_modes: np.ndarray  # (A, 3, N) the movement of each of ACTIONS
    openness: np.ndarray  # (N,) the unoccluded fraction of ambient light (ambient occlusion)
    action_openness: np.ndarray  # (A, N) how each action changes that
    lips: np.ndarray  # (N,) masks from 0 to 1
    ears: np.ndarray
    inside_mouth: np.ndarray
    landmarks: np.ndarray  # (L, 2) each of LANDMARKS lies midway between two vertices


@cache
def load_head_model() -> HeadModel:
    """Read the baked head, once."""
    path = ASSETS / "head.safetensors"
    arrays = load_file(path)
    if arrays.pop("format").item() != FORMAT:
        raise ValueError(f"{path} is not in format {FORMAT}: run scripts/bake_head.py again")
    for name, array in arrays.items():
        arrays[name] = array.astype(np.float32 if array.dtype.kind == "f" else np.intp)
    return HeadModel(**arrays)


def blend_modes(weights: np.ndarray, modes: np.ndarray) -> np.ndarray:
    """The weighted sum of the modes."""
    return (weights @ modes.reshape(len(modes), -1)).reshape(modes.shape[1:])
