"""Read a listing's images into a `FaceSet`, detecting and aligning the face in each photo."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ferlib.data.cache import hash_crop_code, hash_files, load_or_compute
from ferlib.data.faceset import FaceSet, hash_pixels
from ferlib.data.listing import Entry, Listing
from ferlib.faces.align import crop_face, project_landmarks, resize_crop
from ferlib.faces.images import REDUCED_MEGAPIXELS, open_image, open_reduced, to_grey
from ferlib.sizes import CLASSIFIER_IMAGE_SIZE

MAX_CROP_SIZE = 100  # pixels a side; with crops=None, a larger image must have a detection


def read_images(
    root: Path, listing: Listing, size: int, colour: bool, crops: bool | None
) -> FaceSet:
    """The listed faces. Images that fail raise a warning and are listed in `left_out`."""
    listing = _exclude_unreadable(root, listing)
    _check_not_empty(root, listing.entries, listing.errors + listing.excluded)
    for attribute in ("person", "part"):
        _check_all_or_none(root, listing.entries, attribute)
    contents = hash_files(root / entry.source for entry in listing.entries)
    code = hash_crop_code("*.py")
    key = ("crops", listing.name, listing.entries, contents, code, size, colour, crops)
    faces = load_or_compute(key, lambda: _crop_images(root, listing, size, colour, crops))
    errors = [*faces.left_out, *listing.errors]
    if errors:
        warnings.warn(
            f"{faces.name}: {len(errors):,} left out (see .left_out). {_format_reasons(errors)}",
            stacklevel=2,
        )
    faces = replace(faces, left_out=(*errors, *listing.excluded))
    faces = replace(faces, class_names=listing.class_names, split_method=listing.split_method)
    return _correct_yaw_sign(faces) if faces.name == "KDEF" else faces


def _exclude_unreadable(root: Path, listing: Listing) -> Listing:
    """The listing, with each broken link or locked file moved to `errors`."""
    entries, errors = [], []
    for entry in listing.entries:
        try:
            (root / entry.source).open("rb").close()
        except OSError as error:
            errors.append(f"{entry.source}: cannot open it: {error.strerror}")
        else:
            entries.append(entry)
    return replace(listing, entries=entries, errors=errors + listing.errors)


def _crop_images(
    root: Path, listing: Listing, size: int, colour: bool, crops: bool | None
) -> FaceSet:
    kept, images, landmarks, hashes, errors = [], [], [], [], []
    for entry in tqdm(listing.entries, desc=listing.name, unit="image", delay=2, leave=False):
        path = root / entry.source
        try:
            pixels, scale = open_reduced(path, REDUCED_MEGAPIXELS)
            image, points = _crop_largest_face(pixels, size, crops)
            hashes.append(hash_pixels(pixels if scale == 1 else open_image(path)))
        except ValueError as error:
            errors.append(f"{entry.source}: {str(error).replace(str(path), 'it')}")
        else:
            kept.append(entry)
            images.append(image if colour else to_grey(image))
            landmarks.append(points)
    _check_not_empty(root, kept, errors)
    return FaceSet(
        listing.name,
        np.stack(images),
        np.array([entry.label for entry in kept], dtype=np.int64),
        people=_build_column([entry.person for entry in kept]),
        yaws=_build_column([entry.yaw for entry in kept], np.float32),
        parts=_build_column([entry.part for entry in kept]),
        landmarks=_build_column(landmarks, np.float32),
        takes=_build_column([entry.take for entry in kept]),
        sources=np.array([str(entry.source) for entry in kept]),
        left_out=tuple(errors),
        image_hashes=np.array(hashes, np.uint64),
    )


def _crop_largest_face(
    image: np.ndarray, size: int, crops: bool | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """The largest face as `Recognizer.predict` crops it, and its landmarks if it is in a photo."""
    side = max(image.shape[:2])
    if crops or (crops is None and side <= CLASSIFIER_IMAGE_SIZE):
        return resize_crop(image, size), None
    from ferlib.faces.detect import detect  # slow to import

    is_photo = crops is not None or side > MAX_CROP_SIZE
    if detections := detect(image):
        landmarks = project_landmarks(image, detections[0], size) if is_photo else None
        return crop_face(image, detections[0], size), landmarks
    if is_photo:
        raise ValueError("no face found (ready crops need crops=True)")
    return resize_crop(image, size), None


def _correct_yaw_sign(faces: FaceSet) -> FaceSet:
    """KDEF's file names do not define "left", so take the sign from the nose landmarks."""
    if faces.landmarks is None or faces.yaws is None:
        return replace(faces, yaws=None)
    noses = faces.landmarks[:, 2, 0] - faces.landmarks[:, :2, 0].mean(axis=1)
    mirrored = np.sign(noses * faces.yaws).sum() < 0
    return replace(faces, yaws=0 - faces.yaws) if mirrored else faces  # 0 - 0 is not -0.0


def _build_column(values: list, dtype: type | None = None) -> np.ndarray | None:
    return None if any(value is None for value in values) else np.array(values, dtype=dtype)


def _check_all_or_none(root: Path, entries: list[Entry], attribute: str) -> None:
    """A photo outside the subject directories could show any subject, and so leak."""
    example = {getattr(entry, attribute) is not None: entry.source for entry in entries}
    if len(example) > 1:
        raise ValueError(
            f"In {root}, {example[True]} is in a directory for its {attribute} but "
            f"{example[False]} is not. Sort every image that way, or none."
        )


def _check_not_empty(root: Path, entries: list[Entry], reasons: list[str]) -> None:
    if not entries:
        raise ValueError(f"{root} has no usable face. {_format_reasons(reasons)}")


def _format_reasons(reasons: list[str]) -> str:
    return "; ".join(reasons[:5]) + ("; ..." if len(reasons) > 5 else "")
