"""Run an exported classifier in ONNX Runtime."""

import json
from base64 import b64decode
from functools import cached_property
from pathlib import Path

import numpy as np

from ferlib.faces.detect import Detector
from ferlib.metadata import ModelMetadata, get_metadata, set_metadata
from ferlib.sessions import Session

FORMAT = 2


class OnnxClassifier:
    """A serialised export. Call it on uint8 crops. Like a module, it has `get_metadata`."""

    def __init__(self, graph: bytes, name: str = "The graph") -> None:
        self.graph, self.name = graph, name
        try:
            self.session = Session(graph)
            properties = self.session.metadata
            if (version := int(properties["ferlib_format"])) <= FORMAT:
                self.mirror: bool = json.loads(properties["mirror"])
                metadata = json.loads(properties.get("metadata", "{}"))
                set_metadata(self, ModelMetadata.from_dict(metadata))
        except Exception as error:  # ONNX Runtime's exceptions have no other common base
            raise ValueError(f"{name} is damaged, or was not made by `ferlib export`.") from error
        if version > FORMAT:
            raise ValueError(f"{name} has format {version}, and needs a newer ferlib.")

    @cached_property
    def detector(self) -> Detector | None:
        try:
            graphs = json.loads(self.session.metadata.get("detector", "null"))
            return graphs and Detector({name: b64decode(text) for name, text in graphs.items()})
        except Exception as error:
            raise ValueError(f"The detector in {self.name} is damaged.") from error

    def __call__(self, crops: np.ndarray) -> np.ndarray:
        check_crops(crops, self)
        probabilities = np.empty((len(crops), len(get_metadata(self).class_names)), np.float32)
        # One crop per call: a CPU is fastest while the feature maps fit in its cache.
        for index, crop in enumerate(crops):
            probabilities[index] = self.session(crops=crop[None])[0][0]
        return check_probabilities(probabilities, self)


def get_crop_shape(model: object) -> tuple[int, ...]:
    metadata = get_metadata(model)
    return (metadata.image_size,) * 2 + (() if metadata.in_channels == 1 else (3,))


def check_crops(crops: np.ndarray, model: object) -> None:
    if crops.shape[1:] != (shape := get_crop_shape(model)):
        raise ValueError(f"crops must have shape (N, {str(shape)[1:]}, got {crops.shape}")
    if len(crops) and crops.dtype != np.uint8:
        raise ValueError(f"crops must be uint8, from 0 to 255, got {crops.dtype}")


def check_probabilities(probabilities: np.ndarray, model: object) -> np.ndarray:
    if (count := probabilities.shape[1]) != len(names := get_metadata(model).class_names):
        raise ValueError(f"The model has {count} outputs, but {len(names)} class_names.")
    if not np.isfinite(probabilities).all():
        raise ValueError("The model's probabilities are NaN. Did its training diverge?")
    return probabilities


def is_onnx(source: object) -> bool:
    return isinstance(source, str | Path) and Path(source).suffix.lower() == ".onnx"


def load_onnx(path: str | Path) -> OnnxClassifier:
    return OnnxClassifier(Path(path).expanduser().read_bytes(), str(path))
