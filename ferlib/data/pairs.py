"""Each view of a face beside its frontal view: what a frontaliser learns from."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ferlib.data.faceset import FaceSet
from ferlib.data.splits import Split
from ferlib.faces.align import EYE_LEVEL, Window, extract_crop
from ferlib.sizes import GAN_IMAGE_SIZE

REQUIRED_COLUMNS = ("people", "yaws", "takes", "landmarks")


@dataclass(frozen=True, eq=False)
class Pairs:
    faces: FaceSet  # every view that has a frontal one, itself included
    fronts: np.ndarray  # uint8 (takes, 128, 128, 3), with the eyes level and centred
    front_of: np.ndarray  # (N,), each face's index in `fronts`

    def __len__(self) -> int:
        return len(self.faces)

    def __getitem__(self, rows: np.ndarray | list[int] | slice) -> "Pairs":
        return Pairs(self.faces[rows], self.fronts, self.front_of[rows])

    @property
    def turned(self) -> np.ndarray:
        """The indices of the faces that are not frontal."""
        return np.flatnonzero(abs(self.faces.columns()["yaws"]) > 0)  # an unknown yaw is NaN

    @property
    def targets(self) -> np.ndarray:
        """The frontal view of each face."""
        return self.fronts[self.front_of]


class UnpairableError(ValueError):
    """The set called `name` lacks the columns that pair its views."""

    def __init__(self, name: str, missing: Iterable[str]) -> None:
        self.name, self.missing = name, tuple(missing)
        super().__init__(
            f"{name} has no {' or '.join(self.missing)}, so its views cannot be paired. Use the "
            "rendered heads, or the whole photos (not ready crops) of the London Set or KDEF "
            "under their original file names."
        )

    def __reduce__(self) -> tuple:
        return type(self), (self.name, self.missing)  # picklable for other processes


def check_pairable(faces: FaceSet) -> None:
    """Raise ValueError with the cause if the set would give no pairs."""
    columns = faces.columns()
    if missing := [name for name in REQUIRED_COLUMNS if name not in columns]:
        raise UnpairableError(faces.name, missing)
    takes, turned = columns["takes"], columns["yaws"] != 0
    if not np.isin(takes[turned], takes[~turned]).any():
        raise ValueError(f"{faces.name} has no turned face with a frontal view of the same take.")


def pair_views(faces: FaceSet) -> Pairs:
    """Match faces, opened with `size=128, colour=True`, with the frontal view of the same take."""
    check_pairable(faces)
    assert faces.takes is not None and faces.landmarks is not None
    if faces.images.shape[1:] != (GAN_IMAGE_SIZE, GAN_IMAGE_SIZE, 3):
        raise ValueError(f"Open {faces.name} with size={GAN_IMAGE_SIZE} and colour=True.")
    frontal = np.flatnonzero(faces.yaws == 0)
    takes, first = np.unique(faces.takes[frontal], return_index=True)
    is_paired = np.isin(faces.takes, takes) & ~np.isnan(faces.columns()["yaws"])
    fronts = [straighten(faces.images[row], faces.landmarks[row]) for row in frontal[first]]
    front_of = np.searchsorted(takes, faces.takes[is_paired])
    return Pairs(faces if is_paired.all() else faces[is_paired], np.stack(fronts), front_of)


def pair_part(data: Split, part: str) -> Pairs:
    """`pair_views` for one part of a split, which an error then names."""
    faces = getattr(data, part)
    if set(REQUIRED_COLUMNS) <= faces.columns().keys():
        check_pairable(replace(faces, name=f"The {part} part of {faces.name}"))
    return pair_views(faces)


def straighten(image: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Level and centre a frontal crop's eyes. Under an L1 loss, jitter in them causes blur."""
    dx, dy = landmarks[1] - landmarks[0]
    angle = math.atan2(dy, dx)
    down = Window(0, 0, 1, angle).axes[1]
    centre = landmarks[:2].mean(0) + (0.5 - EYE_LEVEL) * GAN_IMAGE_SIZE * down
    if np.abs(centre - GAN_IMAGE_SIZE / 2).max() + abs(angle) * GAN_IMAGE_SIZE / 2 < 1:
        return image  # resampling would cost more detail than a sub-pixel shift gains
    return extract_crop(image, Window(centre[0], centre[1], GAN_IMAGE_SIZE, angle), GAN_IMAGE_SIZE)
