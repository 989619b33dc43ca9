"""From a photo to its faces' expressions: detect, align, classify. Importing it needs no torch."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ferlib.faces.align import crop_face, project_landmarks
from ferlib.faces.detect import Detection, Detector, detect
from ferlib.faces.images import REDUCED_MEGAPIXELS, ImageSource, open_image, open_reduced, to_grey
from ferlib.faces.tracking import Tracker
from ferlib.metadata import get_metadata
from ferlib.onnx.cache import StoredClassifier
from ferlib.onnx.runtime import OnnxClassifier, check_crops, check_probabilities, is_onnx, load_onnx
from ferlib.sizes import GAN_IMAGE_SIZE

if TYPE_CHECKING:
    from torch import nn

DEFAULT_MODEL, DEFAULT_FRONTALISER = "multiview", "ld-gan-warp"


@dataclass(frozen=True, eq=False)
class Face:
    """One face, in the pixels of the upright, full-size photo."""

    box: np.ndarray  # (4,): left, top, right, bottom, inside the photo
    landmarks: np.ndarray  # (5, 2): x, y of the eyes, nose and mouth corners, image's left first
    expression: str  # the most probable class
    probabilities: dict[str, float]  # by class name, in the model's order
    score: float  # the detector's probability of a face
    yaw: float  # degrees, positive when the nose points to the image's right
    track_id: int | None = None  # set by `VideoRecognizer`


def crop_largest_face(image: ImageSource) -> tuple[np.ndarray, np.ndarray]:
    """A frontaliser's input: a uint8 (128, 128, 3) crop, and the five landmarks in it."""
    pixels, _ = open_reduced(image, REDUCED_MEGAPIXELS)
    if not (detections := detect(pixels)):
        raise ValueError("No face was found in this image.")
    arguments = pixels, detections[0], GAN_IMAGE_SIZE
    return crop_face(*arguments), project_landmarks(*arguments)


class Recognizer:
    """Predicts with a classifier: a shipped name, a weights file, an .onnx export or a module.

    `factory` builds the network for weights of a user's own architecture, as in `load_model`.
    Only `frontalize` uses the `frontaliser`, and loads it.
    """

    def __init__(
        self,
        name_or_path: "str | Path | nn.Module" = DEFAULT_MODEL,
        frontaliser: "str | Path | nn.Module" = DEFAULT_FRONTALISER,
        *,
        factory: str | Callable | None = None,
    ) -> None:
        self.frontaliser = frontaliser
        self._classifier: Any
        if not isinstance(name_or_path, str | os.PathLike):
            self.model = name_or_path
        elif is_onnx(name_or_path):
            self._classifier = load_onnx(name_or_path)
        else:
            self._classifier = StoredClassifier(name_or_path, factory)

    @property
    def model(self) -> "nn.Module | OnnxClassifier":
        """The classifier. Predictions follow any change to it."""
        is_stored = isinstance(self._classifier, StoredClassifier)
        return self._classifier.get_module() if is_stored else self._classifier

    @model.setter
    def model(self, model: "nn.Module | OnnxClassifier") -> None:
        if not isinstance(model, OnnxClassifier):
            from ferlib.models.serialization import load_classifier

            model = load_classifier(model)  # rejects a frontaliser
        self._classifier = model

    @property
    def class_names(self) -> tuple[str, ...]:
        return get_metadata(self._select_backend()).class_names

    @property
    def detector(self) -> Detector | None:
        """The detector embedded in an export. None selects the default one."""
        return self._classifier.detector if isinstance(self._classifier, OnnxClassifier) else None

    def predict(self, image: ImageSource, *, min_face_size: float | None = None) -> list[Face]:
        """Every face in `image` that is at least `min_face_size` pixels high, largest first."""
        megapixels = REDUCED_MEGAPIXELS if min_face_size is None else math.inf
        pixels, scale = open_reduced(image, megapixels, self.detector)
        detections = detect(pixels, min_face_size=min_face_size, detector=self.detector)
        faces = self.classify_detections(pixels, detections)
        return [replace(f, box=f.box * scale, landmarks=f.landmarks * scale) for f in faces]

    def classify_detections(self, pixels: np.ndarray, detections: list[Detection]) -> list[Face]:
        """Crop `detections` from uint8 RGB `pixels` at the model's size, and classify them."""
        if not detections:
            return []
        backend = self._select_backend()
        metadata, (height, width) = get_metadata(backend), pixels.shape[:2]
        crops = np.stack([crop_face(pixels, each, metadata.image_size) for each in detections])
        rows = _classify_crops(backend, to_grey(crops) if metadata.in_channels == 1 else crops)
        return [
            Face(
                box=detection.box.clip(0, [width, height] * 2),
                landmarks=detection.landmarks,
                expression=metadata.class_names[row.argmax()],
                probabilities=dict(zip(metadata.class_names, row.tolist(), strict=True)),
                score=detection.score,
                yaw=detection.yaw,
                track_id=detection.track_id,
            )
            for detection, row in zip(detections, rows, strict=True)
        ]

    def classify(self, crops: np.ndarray) -> np.ndarray:
        """uint8 crops (N, size, size), or (N, size, size, 3) for RGB, to (N, classes) float32."""
        return _classify_crops(self._select_backend(), np.asarray(crops))

    def frontalize(self, image: ImageSource) -> np.ndarray:
        """The frontaliser's frontal view of the largest face: uint8 (128, 128, 3)."""
        from ferlib.models.gan.inference import frontalize_crops
        from ferlib.models.serialization import load_frontaliser

        self.frontaliser = load_frontaliser(self.frontaliser)
        crop, landmarks = crop_largest_face(image)
        return frontalize_crops(self.frontaliser, crop[None], landmarks[None])[0]

    def _select_backend(self) -> Any:
        is_stored = isinstance(self._classifier, StoredClassifier)
        return self._classifier.select_backend() if is_stored else self._classifier


class VideoRecognizer:
    """Predicts on the consecutive frames of one video, and gives each face a `track_id`.

    `smoothing` is the decay of an exponential moving average over each track's probabilities.
    """

    def __init__(
        self, recognizer: Recognizer, *, smoothing: float = 0, min_face_size: float | None = None
    ) -> None:
        if not 0 <= smoothing < 1:
            raise ValueError(f"smoothing must be at least 0 and less than 1, got {smoothing}")
        self.recognizer, self.smoothing = recognizer, smoothing
        self._tracker = Tracker(min_face_size=min_face_size, detector=recognizer.detector)
        self._averages: dict[int | None, dict[str, float]] = {}

    def predict(self, image: ImageSource) -> list[Face]:
        """Every face in the next frame, largest first."""
        pixels = open_image(image, self.recognizer.detector)
        faces = self.recognizer.classify_detections(pixels, self._tracker.update(pixels))
        faces = [self._smooth_face(face) for face in faces]
        self._averages = {face.track_id: dict(face.probabilities) for face in faces}
        return faces

    def _smooth_face(self, face: Face) -> Face:
        previous = self._averages.get(face.track_id, {})
        average = {
            name: value + self.smoothing * (previous.get(name, value) - value)
            for name, value in face.probabilities.items()
        }
        expression = max(average, key=average.__getitem__)
        return replace(face, expression=expression, probabilities=average)


def _classify_crops(backend: Any, crops: np.ndarray) -> np.ndarray:
    if isinstance(backend, OnnxClassifier):
        return backend(crops)
    from ferlib.models.inference import predict_probabilities

    check_crops(crops, backend)
    return check_probabilities(predict_probabilities(backend, crops), backend)
