"""The MTCNN cascade (Zhang et al. 2016), in NumPy and Pillow around three ONNX graphs.

1. P-Net slides a 12-pixel window over an image pyramid and proposes boxes.
2. R-Net classifies each proposal at 24 pixels and rejects most.
3. O-Net classifies the rest at 48 pixels and regresses five landmarks.

Every stage also corrects its boxes, and non-maximum suppression (NMS) runs between the stages.
A box here is a row of (centre x, centre y, width, height, angle), so that R-Net and O-Net can read
a rotated face upright. The angle is in radians, clockwise on screen.
"""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from ferlib.faces.networks import Detector
from ferlib.sessions import Session

WINDOW_SIZE, STRIDE = 12, 2  # of P-Net
PADDING = 2  # around P-Net's input, so that its window can cover a face at the image's edge
FILL_COLOUR = (128, 128, 128)  # outside the image
MAX_STRIP_PIXELS = 60_000  # per P-Net call, which bounds its memory
SCALE_STEP = math.sqrt(2)  # between the face sizes that P-Net searches
P_NET_THRESHOLD, R_NET_THRESHOLD, O_NET_THRESHOLD = 0.6, 0.6, 0.1
BATCH_SIZE = 8


class Candidates(NamedTuple):
    """Possible faces, in the image's pixels."""

    boxes: np.ndarray  # (N, 5)
    scores: np.ndarray  # (N,)
    landmarks: np.ndarray  # (N, 5, 2); only O-Net's are meaningful

    def select(self, indices: np.ndarray | slice | list[int]) -> "Candidates":
        return Candidates(*(column[indices] for column in self))

    def concatenate(self, other: "Candidates") -> "Candidates":
        return Candidates(*map(np.concatenate, zip(self, other, strict=True)))


NO_CANDIDATES = Candidates(np.empty((0, 5)), np.empty(0), np.empty((0, 5, 2)))


def run_cascade(
    detector: Detector, pyramid: list[Image.Image], min_face_size: float, angle: float = 0
) -> Candidates:
    """One candidate per face whose roll is near `angle`, highest score first."""
    proposals = propose_boxes(detector.p_net, pyramid, min_face_size, angle)
    boxes = suppress_overlaps(proposals, 0.5).boxes
    refined = refine_boxes(detector.r_net, pyramid, boxes, size=24, threshold=R_NET_THRESHOLD)
    width, height = pyramid[0].size
    whole_image = [width / 2, height / 2, width, height, angle]  # it may be a face and nothing else
    boxes = np.vstack([suppress_overlaps(refined, 0.6).boxes, whole_image])
    return locate_faces(detector.o_net, pyramid, boxes)


def locate_faces(o_net: Session, pyramid: list[Image.Image], boxes: np.ndarray) -> Candidates:
    """Stage 3: O-Net's faces and landmarks near `boxes`, highest score first."""
    first = refine_boxes(o_net, pyramid, boxes, size=48, threshold=O_NET_THRESHOLD)
    first = suppress_overlaps(first, 0.7)
    # Boxes around profiles arrive off-centre and score low. They pass once O-Net has moved them.
    is_settled = first.scores > 0.99
    overlaps = compute_overlaps(first.boxes, first.boxes[is_settled], nested=True)
    boxes = first.boxes[~(overlaps > 0.7).any(1)]
    second = refine_boxes(o_net, pyramid, boxes, size=48, threshold=O_NET_THRESHOLD)
    return suppress_overlaps(first.concatenate(second), 0.7, nested=True)


def build_pyramid(image: Image.Image) -> list[Image.Image]:
    """The image at scales 1, 1/2, 1/4, ... Resampling from the nearest is fast and antialiased."""
    pyramid = [image]
    while min(pyramid[-1].size) > WINDOW_SIZE:
        pyramid.append(pyramid[-1].reduce(2))
    return pyramid


def propose_boxes(
    p_net: Session, pyramid: list[Image.Image], min_face_size: float, angle: float = 0
) -> Candidates:
    """Stage 1: the windows that P-Net scores above its threshold, at every face size."""
    centre = pyramid[0].width / 2, pyramid[0].height / 2
    axes = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    extent = abs(axes) @ pyramid[0].size  # of the rotated image
    found = [np.empty((0, 8))]  # rows of x, y, side, score and four offsets
    face_size = min_face_size * math.sqrt(SCALE_STEP)  # a scale also finds slightly smaller faces
    while face_size < 1.25 * min(pyramid[0].size):
        scale = face_size / WINDOW_SIZE
        width, height = (round(side / scale) + 2 * PADDING for side in extent)
        # Averaging 2x2 nearest-neighbour samples is twice as fast as Pillow's bilinear filter.
        samples = resample_image(pyramid, *centre, scale / 2, angle, (2 * width, 2 * height))
        pixels = np.asarray(samples.reduce(2))
        overlap = WINDOW_SIZE - STRIDE
        strip_height = STRIDE * max(32, MAX_STRIP_PIXELS // STRIDE // width)
        for top in range(0, height - overlap, strip_height):
            (scores,), (offsets,) = p_net(images=pixels[None, top : top + strip_height + overlap])
            rows, columns = np.nonzero(scores[0] > P_NET_THRESHOLD)
            x = (columns * STRIDE + (WINDOW_SIZE - width) / 2) * scale
            y = (rows * STRIDE + top + (WINDOW_SIZE - height) / 2) * scale
            outputs = scores[:, rows, columns], offsets[:, rows, columns]
            found.append(np.vstack([x, y, np.full(len(x), face_size), *outputs]).T)
        face_size *= SCALE_STEP
    table = np.concatenate(found)
    sides, angles = table[:, 2], np.full(len(table), angle)
    windows = np.column_stack([centre + table[:, :2] @ axes, sides, sides, angles])
    boxes = apply_offsets(windows, table[:, 4:])
    return Candidates(boxes, table[:, 3], np.zeros((len(table), 5, 2)))


def refine_boxes(
    network: Session, pyramid: list[Image.Image], boxes: np.ndarray, size: int, threshold: float
) -> Candidates:
    """R-Net or O-Net: score a `size`-pixel patch per box, and keep those above `threshold`."""
    if len(boxes) == 0:
        return NO_CANDIDATES
    squares = to_squares(boxes)
    batches = [
        network(images=extract_patches(pyramid, squares[start : start + BATCH_SIZE], size))
        for start in range(0, len(squares), BATCH_SIZE)
    ]
    scores, offsets, *points = map(np.concatenate, zip(*batches, strict=True))
    fractions = points[0].reshape(-1, 2, 5) if points else np.zeros((len(squares), 2, 5))
    landmarks = map_to_image(squares, fractions.swapaxes(1, 2) - 0.5)
    refined = Candidates(apply_offsets(squares, offsets), scores[:, 0], landmarks)
    return refined.select(refined.scores > threshold)


def extract_patches(pyramid: list[Image.Image], squares: np.ndarray, size: int) -> np.ndarray:
    """uint8 (N, size, size, 3): the contents of each square, upright."""
    # Only O-Net's landmarks repay the cost of interpolation.
    resampling = Image.Resampling.BILINEAR if size > 24 else Image.Resampling.NEAREST
    patches = [
        resample_image(pyramid, x, y, side / size, angle, (size, size), resampling).tobytes()
        for x, y, side, _, angle in squares.tolist()
    ]
    return np.frombuffer(b"".join(patches), np.uint8).reshape(-1, size, size, 3)


def resample_image(
    pyramid: list[Image.Image],
    x: float,
    y: float,
    step: float,
    angle: float,
    size: tuple[int, int],
    resampling: Image.Resampling = Image.Resampling.NEAREST,
) -> Image.Image:
    """Sample a grid of `size` points, `step` pixels apart, centred on (x, y) and at `angle`."""
    level = min(int(math.log2(max(step, 1))), len(pyramid) - 1)  # the smallest with that detail
    x, y, step = x / 2**level, y / 2**level, step / 2**level
    cos, sin = step * math.cos(angle), step * math.sin(angle)
    left, top = x - (cos * size[0] - sin * size[1]) / 2, y - (sin * size[0] + cos * size[1]) / 2
    matrix = cos, -sin, left, sin, cos, top
    return pyramid[level].transform(
        size, Image.Transform.AFFINE, matrix, resampling, 1, FILL_COLOUR
    )


def to_squares(boxes: np.ndarray) -> np.ndarray:
    """A copy of `boxes`, each enlarged to a square of its longer side."""
    squares = boxes.copy()
    squares[:, 2:4] = boxes[:, 2:4].max(1, keepdims=True)
    return squares


def map_to_image(squares: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Convert (N, P, 2) points, in sides from each square's centre, to the image's pixels."""
    cos, sin = np.cos(squares[:, 4]), np.sin(squares[:, 4])
    axes = np.array([[cos, sin], [-sin, cos]]) * squares[:, 2]
    return squares[:, None, :2] + points @ axes.transpose(2, 0, 1)


def apply_offsets(squares: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Box regression: move each square's left, top, right and bottom by a fraction of its side."""
    boxes = squares.copy()
    boxes[:, :2] = map_to_image(squares, (offsets[:, None, :2] + offsets[:, None, 2:]) / 2)[:, 0]
    boxes[:, 2:4] *= 1 + offsets[:, 2:] - offsets[:, :2]
    return boxes


def compute_overlaps(boxes: np.ndarray, others: np.ndarray, nested: bool = False) -> np.ndarray:
    """(N, M) intersection over union, or over the smaller box if `nested`. Angles are ignored."""
    x, y, width, height = boxes.T[:4, :, None].astype(np.float32)
    other_x, other_y, other_width, other_height = others.T[:4].astype(np.float32, order="C")

    def intersect(distance: np.ndarray, side: np.ndarray, other_side: np.ndarray) -> np.ndarray:
        length = np.minimum((side + other_side) / 2 - abs(distance), np.minimum(side, other_side))
        return np.maximum(length, 0)

    intersections = intersect(x - other_x, width, other_width)
    intersections *= intersect(y - other_y, height, other_height)
    areas, other_areas = width * height, other_width * other_height
    if nested:
        return intersections / np.minimum(areas, other_areas)
    return intersections / (areas + other_areas - intersections)


def suppress_overlaps(
    candidates: Candidates, max_overlap: float, nested: bool = False
) -> Candidates:
    """NMS: drop each candidate that overlaps a higher-scoring one by more than `max_overlap`."""
    # Compare the squares that the next stage will read, unless the boxes are final.
    boxes = candidates.boxes if nested else to_squares(candidates.boxes)
    kept, remaining = [], np.argsort(-candidates.scores, kind="stable")
    while len(remaining):
        # Comparing 64 boxes at a time is fast, and keeps memory linear in the number of boxes.
        overlaps = compute_overlaps(boxes[remaining[:64]], boxes[remaining], nested)
        is_removed = np.zeros(len(remaining), bool)
        for index, row in enumerate(overlaps > max_overlap):
            if not is_removed[index]:
                kept.append(remaining[index])
                is_removed |= row
        remaining = remaining[64:][~is_removed[64:]]
    return candidates.select(kept)
