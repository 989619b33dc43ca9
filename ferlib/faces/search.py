"""Run the cascade on other views of an image when it finds no certain face in the original.

MTCNN was trained on upright colour photos, and depends on skin colour to find profiles. So a grey,
dark or channel-swapped image is searched again with a skin tint, and then at other angles.
"""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from ferlib.faces import mtcnn
from ferlib.faces.mtcnn import NO_CANDIDATES, Candidates
from ferlib.faces.networks import Detector

# The colours that black, mid-grey and white are mapped to. The second suits overexposed skin.
TINTS = (((0, 0, 0), (165, 115, 92), (255, 255, 255)), ((0, 0, 0), (128, 89, 70), (255, 178, 140)))
MIN_SCORE = 0.8
MIN_ROTATED_SCORE = 0.99  # of the best face in a rotated view
CERTAIN_SCORE = 0.98  # a face that scores this, and is the right way up, ends the search
VERIFIED_SCORE = 0.995  # a face that scores this needs no second opinion from R-Net
MIN_MEAN_LOGIT = 3.5  # of an extra view's best face, in `is_confirmed`
ROTATED_ODDS_RATIO = 5  # by which a rotated view's best face must beat the upright one's
MAX_RESIDUAL_ROLL = math.radians(20)  # past this, O-Net underestimates a face's roll


class View(NamedTuple):
    """How the cascade reads an image."""

    tint: int | None = None  # an index into TINTS
    degrees: int = 0


def search_views(
    detector: Detector, image: Image.Image, min_face_size: float
) -> tuple[Candidates, View]:
    """The faces in the best view of `image`, and that view."""
    pyramids: dict[int | None, list[Image.Image]] = {None: mtcnn.build_pyramid(image)}
    samples = np.asarray(image.resize((96, 96), Image.Resampling.NEAREST), np.int16)
    is_grey = abs(np.diff(samples)).max() <= 2
    first, *tints = (0, 1, None) if is_grey else (None, 0, 1)

    def search_view(view: View, face_size: float) -> Candidates:
        if view.tint not in pyramids:
            pyramids[view.tint] = mtcnn.build_pyramid(apply_tint(image, view.tint))
        angle = math.radians(view.degrees)
        faces = mtcnn.run_cascade(detector, pyramids[view.tint], face_size, angle)
        faces = correct_roll(detector, pyramids[view.tint], faces)
        return verify_faces(detector, pyramids[view.tint], faces, view)

    def get_face_size(view: View) -> float:  # a trial of an extra view skips the small faces
        if view in (View(first), View()):
            return min_face_size
        divisor = 4 if view.degrees % 90 else 10 if view.degrees else 16
        return max(min_face_size, min(image.size) / divisor)

    best_view, best_faces, best_odds = View(first), NO_CANDIDATES, 0.0
    is_certain = has_face = False
    trials = [(tint, 0) for tint in (first, *tints)]
    trials += [(None, degrees) for degrees in (90, -90, 180, 45, -45)]
    for tint, degrees in trials:
        view = View(best_view.tint if degrees else tint, degrees)
        faces = search_view(view, get_face_size(view))
        score = faces.scores.max(initial=0)
        odds = score / (1 - score + 1e-6) / (ROTATED_ODDS_RATIO if degrees else 1)
        if score <= (MIN_ROTATED_SCORE if degrees else 0):
            continue
        pyramid = pyramids[view.tint]
        if odds > best_odds and not is_certain:
            best_view, best_faces, best_odds = view, faces, odds
            is_certain = score > CERTAIN_SCORE and is_upright(detector, pyramid, faces.boxes[0])
        is_trusted = view == View() or (score > VERIFIED_SCORE and not degrees)
        has_face = has_face or is_trusted or is_confirmed(detector, pyramid, faces.boxes[:3])
        if is_certain and has_face:
            break
    if not has_face:
        return NO_CANDIDATES, View(first)
    if get_face_size(best_view) > min_face_size:
        faces = best_faces.concatenate(search_view(best_view, min_face_size))
        best_faces = mtcnn.suppress_overlaps(faces, 0.7, nested=True)
    return best_faces, best_view


def verify_faces(
    detector: Detector, pyramid: list[Image.Image], faces: Candidates, view: View
) -> Candidates:
    """Drop the faces that O-Net doubts, unless R-Net accepts their final boxes."""
    # Every extra view is another chance of a false positive, so it has higher thresholds.
    min_score, min_r_net_score = (MIN_SCORE, 0.4) if view == View() else (0.9, 0.85)
    faces = faces.select(faces.scores > min_score)
    is_face = faces.scores > VERIFIED_SCORE
    doubted = mtcnn.refine_boxes(detector.r_net, pyramid, faces.boxes[~is_face], 24, threshold=-1)
    is_face[~is_face] = doubted.scores > min_r_net_score
    return faces.select(is_face)


def is_confirmed(detector: Detector, pyramid: list[Image.Image], boxes: np.ndarray) -> bool:
    """Whether R-Net and O-Net, on average, accept one of `boxes` and its mirror image.

    The cascade's score is a maximum over many boxes, which texture can reach by chance. Such a
    score falls when the box is read again, and a face's does not.
    """
    squares, readings = mtcnn.to_squares(boxes), []
    for network, size in (detector.r_net, 24), (detector.o_net, 48):
        patches = mtcnn.extract_patches(pyramid, squares, size)
        readings += [network(images=images)[0] for images in (patches, patches[:, :, ::-1])]
    scores = np.clip(readings, 1e-6, 1 - 1e-6)
    return bool(np.log(scores / (1 - scores)).mean(0).max() > MIN_MEAN_LOGIT)


def apply_tint(image: Image.Image, tint: int | None) -> Image.Image:
    """Stretch the luma's 1st to 99th percentile to the full range, and colour it like skin."""
    if tint is None:
        return image
    luma = image.convert("L")
    counts = np.cumsum(luma.histogram())
    low, high = np.searchsorted(counts, [0.01 * counts[-1], 0.99 * counts[-1]])
    levels = np.linspace(min(low, high / 8), max(high, 8), 3)  # a white page keeps its dark pixels
    palette = [np.interp(range(256), levels, channel) for channel in zip(*TINTS[tint], strict=True)]
    luma.putpalette(np.column_stack(palette).astype(np.uint8).tobytes())
    return luma.convert("RGB")


def is_upright(detector: Detector, pyramid: list[Image.Image], box: np.ndarray) -> bool:
    """Whether R-Net prefers `box` to its three quarter turns. O-Net alone accepts all four."""
    boxes = np.tile(box, (4, 1))
    boxes[:, 4] += np.radians([0, 90, 180, 270])
    scores = mtcnn.refine_boxes(detector.r_net, pyramid, boxes, size=24, threshold=-1).scores
    return bool(scores.argmax() == 0)


def compute_roll(landmarks: np.ndarray) -> np.ndarray:
    """The clockwise angle in radians of the line from eyes to mouth: (..., 5, 2) to (...)."""
    down = landmarks[..., 3:, :].mean(-2) - landmarks[..., :2, :].mean(-2)
    return np.arctan2(-down[..., 0], down[..., 1])


def correct_roll(detector: Detector, pyramid: list[Image.Image], faces: Candidates) -> Candidates:
    """Read each face that is rolled within its box again, upright, and keep the better reading."""
    rolls = compute_roll(faces.landmarks)
    is_rolled = np.cos(rolls - faces.boxes[:, 4]) < math.cos(MAX_RESIDUAL_ROLL)
    boxes = np.column_stack([faces.boxes[:, :4], rolls])[is_rolled & (faces.scores > MIN_SCORE)]
    if len(boxes) == 0:
        return faces
    corrected = mtcnn.locate_faces(detector.o_net, pyramid, boxes)
    return mtcnn.suppress_overlaps(faces.concatenate(corrected), 0.7, nested=True)
