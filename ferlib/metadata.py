"""What a model's tensors omit: its classes, its input and its training data. Needs no torch."""

import base64
import json
import math
import zlib
from dataclasses import asdict, dataclass, field
from typing import Self

import numpy as np

from ferlib.expressions import EXPRESSIONS
from ferlib.sizes import CLASSIFIER_IMAGE_SIZE

HASH_BYTES = 5  # with 32,000 stored hashes, an unrelated image matches with probability 3e-8
HASH_MASK = np.uint64(256**HASH_BYTES - 1)
MAX_IMAGE_HASHES = 20_000_000


@dataclass(kw_only=True)
class ModelMetadata:
    """Stored with the weights. Training fills it in, and inference reads it."""

    class_names: tuple[str, ...] = EXPRESSIONS
    image_size: int = CLASSIFIER_IMAGE_SIZE
    in_channels: int = 1
    temperature: float = 1.0  # divides the logits, to calibrate the probabilities
    # The "train" and "val" subjects, each as "data set/person".
    subjects: dict[str, list[str]] = field(default_factory=lambda: {"train": [], "val": []})
    # The hashes of the "train" and "val" images, as `add_image_hashes` encodes them.
    image_hashes: dict[str, str] = field(default_factory=dict, repr=False)
    factory: str | None = None  # a custom network's "package.module:function", for messages only

    def __post_init__(self) -> None:
        self.class_names = tuple(self.class_names)
        if not (1 <= self.image_size <= 1024 and 0 < self.temperature < math.inf):
            raise ValueError(
                "image_size must be from 1 to 1024, and temperature positive and finite, "
                f"got {self.image_size} and {self.temperature}."
            )

    @property
    def input_shape(self) -> tuple[int, int, int]:
        return self.in_channels, self.image_size, self.image_size

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_dict(cls, values: dict) -> Self:
        try:
            return cls(**values)
        except TypeError as error:
            raise ValueError(f"The model's metadata is invalid: {error}") from error

    def get_image_hashes(self, part: str) -> np.ndarray:
        """The sorted, truncated uint64 hashes of the "train" or "val" images."""
        if part not in self.image_hashes:
            return np.zeros(0, np.uint64)
        compressed = base64.b64decode(self.image_hashes[part])
        try:
            data = zlib.decompressobj().decompress(compressed, HASH_BYTES * MAX_IMAGE_HASHES)
        except zlib.error as error:
            raise ValueError(f"The model's {part} image hashes are damaged.") from error
        planes = np.frombuffer(data, np.uint8).reshape(HASH_BYTES, -1)
        return (np.uint64(256) ** np.arange(HASH_BYTES, dtype=np.uint64) @ planes).cumsum()

    def add_image_hashes(self, part: str, hashes: np.ndarray) -> None:
        """Add uint64 `hashes` to `part`. Each takes about 4.5 characters."""
        merged = np.union1d(self.get_image_hashes(part), hashes & HASH_MASK)
        if len(merged) > MAX_IMAGE_HASHES:
            raise ValueError(f"A model records up to {MAX_IMAGE_HASHES} images, got {len(merged)}.")
        # The differences of sorted hashes are small, so their high bytes compress well.
        differences = np.diff(merged, prepend=np.uint64(0)).astype("<u8")
        planes = differences.view(np.uint8).reshape(-1, 8).T[:HASH_BYTES]
        encoded = base64.b64encode(zlib.compress(planes.tobytes())).decode()
        self.image_hashes = self.image_hashes | {part: encoded}

    def contains_images(self, part: str, hashes: np.ndarray) -> np.ndarray:
        """A mask of the uint64 `hashes` that were added to `part`."""
        return np.isin(hashes & HASH_MASK, self.get_image_hashes(part))


def get_metadata(model: object) -> ModelMetadata:
    """The metadata attached to `model`. A model without any gets defaults that fit its settings."""
    if "ferlib_metadata" not in vars(model):
        settings = getattr(model, "settings", None)
        settings = settings if isinstance(settings, dict) else {}
        values = {key: settings[key] for key in ("image_size", "in_channels") if key in settings}
        if settings.get("num_classes", len(EXPRESSIONS)) != len(EXPRESSIONS):
            values["class_names"] = [f"class {index}" for index in range(settings["num_classes"])]
        set_metadata(model, ModelMetadata(**values))
    return vars(model)["ferlib_metadata"]


def set_metadata(model: object, metadata: ModelMetadata) -> None:
    vars(model)["ferlib_metadata"] = metadata
