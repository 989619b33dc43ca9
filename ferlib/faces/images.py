"""Decode an image file, PIL image, array or tensor to an upright RGB array."""

import io
import math
import os
import struct
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
from PIL import ExifTags, Image

if TYPE_CHECKING:
    from ferlib.faces.networks import Detector

ImageSource = str | os.PathLike | bytes | bytearray | memoryview | Image.Image | np.ndarray

# Lower case: compare with `path.suffix.lower()`.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".heic", ".heif", ".avif"}
    | {".tif", ".tiff", ".bmp", ".gif", ".pgm", ".ppm"}
)
# By default Pillow tries every format that it knows, and runs Ghostscript for one of them.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM")
LUMA_WEIGHTS = (0.299, 0.587, 0.114)  # of red, green and blue, from ITU-R BT.601
REDUCED_MEGAPIXELS = 10  # prediction and data sets decode a larger file at half size
MAX_MEGAPIXELS = 120
_TOO_LARGE = f"over the limit of {MAX_MEGAPIXELS} megapixels"
_TRANSPOSES = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def open_image(source: ImageSource, detector: "Detector | None" = None) -> np.ndarray:
    """A path, file's bytes, PIL image, array or tensor as upright uint8 RGB, (height, width, 3).

    `detector` replaces the default one for an edited PIL image that still has an orientation tag.
    """
    return open_reduced(source, math.inf, detector)[0]


def open_reduced(
    source: ImageSource, megapixels: float, detector: "Detector | None" = None
) -> tuple[np.ndarray, float]:
    """`open_image`, but a file over `megapixels` may be decoded at half size, which is faster.

    Also returns the scale factor from the array's coordinates to the full image's.
    """
    if isinstance(source, str | os.PathLike):
        with Path(source).open("rb") as file:
            return _decode_file(file, str(source), megapixels)
    if isinstance(source, bytes | bytearray | memoryview):
        return _decode_file(io.BytesIO(source), "the upload", megapixels)
    if isinstance(source, Image.Image):
        _check_size(*source.size)
        oriented = apply_exif_orientation(source)
        # Pillow copies the tag to every derived image, rotated by hand or not. Only its faces can
        # show which. An image straight from a file has a `format`, and its tag is still true.
        is_ambiguous = oriented is not source and source.format is None
        if is_ambiguous and _is_already_rotated(source, detector):
            oriented = source
        return _convert_image(oriented), 1
    if hasattr(source, "detach"):  # a tensor, on any device; NumPy has no bfloat16
        tensor = source.detach().cpu()
        source = tensor.float() if tensor.is_floating_point() else tensor
    return _convert_array(np.asarray(source)), 1


def to_grey(rgb: np.ndarray) -> np.ndarray:
    """The luma of uint8 RGB pixels: (..., 3) to (...). Grey pixels keep their value."""
    return np.rint(rgb @ np.array(LUMA_WEIGHTS, np.float32)).astype(np.uint8)


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_MEGAPIXELS * 1e6:
        raise ValueError(f"{width}x{height} is {_TOO_LARGE}")


def _is_already_rotated(image: Image.Image, detector: "Detector | None") -> bool:
    """Whether the EXIF tag asks for a rotation although the largest face is upright without it."""
    from ferlib.faces.detect import detect  # imports this module

    if image.getexif()[ExifTags.Base.Orientation] == 2:  # only a mirroring
        return False
    faces = detect(_convert_image(image), detector=detector)
    return bool(faces) and abs(faces[0].roll) < 45


def _read_header(file: BinaryIO) -> Image.Image:
    try:
        return Image.open(file, formats=_FORMATS)
    except Image.UnidentifiedImageError:
        file.seek(4)
        if file.read(4) != b"ftyp":  # every HEIF file starts with this box
            raise
    from pillow_heif import register_heif_opener  # optional, and slow to import

    register_heif_opener()
    return Image.open(file, formats=["HEIF"])


def _decode_file(file: BinaryIO, name: str, megapixels: float) -> tuple[np.ndarray, float]:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = _read_header(file)
            width, height = image.size
            _check_size(width, height)
            is_large = width * height > megapixels * 1e6
            if is_large and image.format in ("JPEG", "MPO"):
                image.draft(None, (width // 2, height // 2))
            elif is_large and image.format == "HEIF" and image.mode == "RGB":
                # HEIF has no reduced decoding, but halving now avoids full-size copies.
                half = apply_exif_orientation(image).reduce(2)
                return np.asarray(half), min(width / half.width, height / half.height)
            factor = min(width / image.width, height / image.height)
            return _convert_image(apply_exif_orientation(image)), factor
    except Image.DecompressionBombError:
        raise ValueError(f"cannot read {name}: it is {_TOO_LARGE}") from None
    except Image.UnidentifiedImageError:
        raise ValueError(f"cannot read {name}: not a picture, or a damaged one") from None
    except ModuleNotFoundError:
        raise ValueError(f"cannot read {name}: HEIF needs `pip install pillow-heif`") from None
    except Exception as error:  # each decoder raises its own exception types on a damaged file
        raise ValueError(f"cannot read {name}: {' '.join(str(error).split())}") from error


def apply_exif_orientation(image: Image.Image) -> Image.Image:
    """Like ImageOps.exif_transpose, but damage elsewhere in the EXIF data can't make it fail."""
    image.load()  # some formats rotate the image as they load, and clear the tag
    try:
        transpose = _TRANSPOSES.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, struct.error):
        return image
    return image if transpose is None else image.transpose(transpose)


def _convert_image(image: Image.Image) -> np.ndarray:
    # Pillow's own conversion clips 16-bit pixels at 255, which turns a 16-bit photo white.
    if image.mode.startswith("I"):
        return _convert_array(np.asarray(image).clip(0, 65535).astype(np.uint16))
    if image.mode == "F":
        return _convert_array(np.asarray(image))
    if image.has_transparency_data:  # as a viewer shows it: hidden pixels can hold anything
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _convert_array(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 4:
        raise ValueError(
            f"expected one image, got a batch of shape {pixels.shape}. Pass the images one at a "
            "time (`for image in batch`), or pass aligned crops to `Recognizer.classify`"
        )
    if pixels.ndim == 3 and pixels.shape[0] in (1, 3, 4) and pixels.shape[2] > 4:
        pixels = np.ascontiguousarray(pixels.transpose(1, 2, 0))  # channels first
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if pixels.ndim < 2 or pixels.shape[2:] not in [(), (3,), (4,)] or pixels.size == 0:
        raise ValueError(
            "an image must have shape (H, W), (H, W, C) or (C, H, W) with 1, 3 or 4 channels, "
            f"got {pixels.shape}"
        )
    _check_size(pixels.shape[1], pixels.shape[0])
    pixels = _convert_to_uint8(pixels)
    return pixels if pixels.shape[2:] == (3,) else _convert_image(Image.fromarray(pixels))


def _convert_to_uint8(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind not in "uif":
        raise ValueError(f"pixels are integers or floats, not {pixels.dtype}")
    low, high = pixels.min(), pixels.max()
    white = 1 if pixels.dtype.kind == "f" else 255
    if pixels.dtype.name == "uint16":  # 8, 10 or 12 bits kept in 16 would otherwise be near black
        white = next(limit for limit in (255, 1023, 4095, 65535) if high <= limit)
    if not -0.2 <= low <= high <= white + 0.2:  # resizing floats overshoots a little; NaN fails
        raise ValueError(f"{pixels.dtype} pixels run from 0 to {white}, not {low:g} to {high:g}")
    return np.rint(pixels * np.float32(255 / white)).clip(0, 255).astype(np.uint8)
