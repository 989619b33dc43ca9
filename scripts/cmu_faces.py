"""Read the CMU Face Images, whose files are named person_pose_expression_eyes."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ferlib.faces.align import crop_face, project_landmarks
from ferlib.faces.detect import detect
from ferlib.faces.images import open_image

SIDE_POSES = ("left", "right")


class CmuFace(NamedTuple):
    person: str
    pose: str
    expression: str
    crop: np.ndarray
    landmarks: np.ndarray


def read_cmu(
    directory: Path, poses: tuple[str, ...], size: int, eyes: str = "*"
) -> Iterator[CmuFace]:
    """The detected faces in `poses`, cropped to `size`. `eyes` may be "open" or "sunglasses"."""
    for path in sorted(directory.glob(f"*_*_*_{eyes}.*")):
        person, pose, expression, _ = path.stem.split("_")
        if pose in poses and (detections := detect(image := open_image(path))):
            arguments = image, detections[0], size
            crop, landmarks = crop_face(*arguments), project_landmarks(*arguments)
            yield CmuFace(person, pose, expression, crop, landmarks)
