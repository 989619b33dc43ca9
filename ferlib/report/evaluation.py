"""Score a classifier on one part of a data set, without the faces that it was trained on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import nn

from ferlib.data import FaceSet, Split, duplicated, split
from ferlib.data.mixing import align_classes, get_subject_ids
from ferlib.data.pairs import pair_part
from ferlib.data.resizing import resize_crops
from ferlib.metadata import get_metadata
from ferlib.models import predict_probabilities
from ferlib.models.gan.inference import frontalize_crops
from ferlib.report.calibration import compute_calibration_error
from ferlib.report.image_quality import compute_image_metrics
from ferlib.report.metrics import summarize_predictions

FORMAT = 1
# For each evaluated part, the parts of a model's own data that must not appear in it.
EXCLUDED_SPLITS = {"train": [], "val": ["train"], "test": ["train", "val"]}
# Of an official part. FER+ keeps a few test faces whose training copies only FER2013 has.
MAX_UNEXPLAINED_COPY_FRACTION = 0.02


def find_seen_faces(faces: FaceSet, models: Sequence[object], parts: Sequence[str]) -> np.ndarray:
    """A mask of the faces whose subject or image is in these `parts` of any model's data."""
    hashes, subjects = faces.compute_image_hashes(), get_subject_ids(faces)
    is_seen = np.zeros(len(faces), bool)
    for metadata in map(get_metadata, models):
        for part in parts:
            is_seen |= metadata.contains_images(part, hashes)
            is_seen |= np.isin(subjects, metadata.subjects[part])
    # One seen image identifies its subject, even after the data set has been renamed.
    return is_seen | np.isin(subjects, subjects[is_seen & (subjects != "")])


def _find_leaked_faces(data: Split, part: str, models: Sequence[object]) -> np.ndarray:
    """The seen faces in `part`, except for duplicates within a data set's own official parts.

    Published scores include those, so `evaluate` reports them under "all" but not "unseen".
    """
    faces, excluded_parts = getattr(data, part), EXCLUDED_SPLITS[part]
    is_seen = find_seen_faces(faces, models, excluded_parts)
    is_official = faces.people is None and faces.parts is not None and (faces.parts == part).all()
    if is_official and is_seen.any():
        own_hashes = [getattr(data, name).compute_image_hashes() for name in excluded_parts]
        is_seen &= ~np.isin(faces.compute_image_hashes(), np.concatenate(own_hashes))
        is_seen &= is_seen.mean() > MAX_UNEXPLAINED_COPY_FRACTION
    return is_seen


def split_for(faces: FaceSet, *models: object) -> Split:
    """`split(faces)`, unless that would evaluate `models` on subjects or images that they saw.

    In that case their own training and validation faces form those parts, and the rest the test.
    """
    # Weights without image hashes were trained on a shuffled split, and cannot report a leak.
    has_hashes = all(get_metadata(model).image_hashes for model in models)
    default = split(faces, method=None if has_hashes else "shuffle")
    if not any(_find_leaked_faces(default, part, models).any() for part in ("val", "test")):
        return default
    is_train = find_seen_faces(faces, models, ["train"])
    is_seen = find_seen_faces(faces, models, ["train", "val"])
    return Split(faces[is_train], faces[is_seen & ~is_train], faces[~is_seen])


def make_test_only_split(faces: FaceSet) -> Split:
    """A split whose test part is the whole set. `evaluate` still excludes seen faces."""
    if faces.parts is not None and "train" in faces.parts:
        raise ValueError(f"{faces.name} has a training part of its own. Score its test part.")
    return Split(faces[:0], faces[:0], faces)


def exclude_seen_subjects(data: Split, part: str, models: Sequence[object]) -> FaceSet:
    """The faces in `part`, without the subjects and images that would leak into its score."""
    faces = getattr(data, part)[~_find_leaked_faces(data, part, models)]
    if not len(faces):
        raise ValueError(
            f"{faces.name} has no faces left to score in its {part} part, once those that the "
            "model was trained or validated on are excluded. Evaluate on held-out data."
        )
    return faces


def _summarize(faces: FaceSet, predictions: np.ndarray, mask: Any = slice(None)) -> dict:
    people = None if faces.people is None else faces.people[mask]
    num_classes = len(faces.class_names)
    return summarize_predictions(faces.labels[mask], predictions[mask], people, num_classes)


def compute_scores(
    faces: FaceSet, predictions: np.ndarray, train: FaceSet, models: Sequence[object] = ()
) -> tuple[dict, dict | None]:
    """Scores for all `faces`, and for those with no copy in `train` or the `models`' own data."""
    is_unseen = ~duplicated(faces, train) & ~find_seen_faces(faces, models, ["train"])
    unseen_scores = _summarize(faces, predictions, is_unseen) if is_unseen.any() else None
    return _summarize(faces, predictions), unseen_scores


def evaluate(
    model: Any,
    data: Split,
    part: str = "test",
    *,
    mirror: bool = True,
    frontaliser: nn.Module | None = None,
) -> dict:
    """Scores on `part`: under "all", and under "unseen" without exact copies of training faces.

    `model` is a module or an `OnnxClassifier`, whose export fixed `mirror`. A set with yaws adds
    "views". A `frontaliser` needs faces from `open_paired`, and adds "closeness" to each view.
    Faces that either model has seen are excluded; `split_for` finds others to replace them.
    """
    metadata = get_metadata(model)
    models = [model] if frontaliser is None else [model, frontaliser]
    faces = exclude_seen_subjects(data, part, models)
    excluded_count = len(getattr(data, part)) - len(faces)
    crops, image_metrics = faces.images, None
    if frontaliser is not None:
        pairs = pair_part(data._replace(**{part: faces}), part)
        faces = pairs.faces
        crops = frontalize_crops(frontaliser, faces.images, faces.landmarks)
        image_metrics = compute_image_metrics(crops, pairs)
    source = {"name": faces.name, "rendered": faces.rendered, "part": part}
    source |= {"fingerprint": faces.fingerprint(), "excluded": excluded_count}
    faces = align_classes(faces, metadata.class_names)
    if isinstance(model, nn.Module):
        probabilities = predict_probabilities(model, crops, mirror=mirror)
    else:
        probabilities = model(resize_crops(crops, metadata.image_size, metadata.in_channels == 3))
        mirror = model.mirror
    predictions = probabilities.argmax(1)
    all_scores, unseen_scores = compute_scores(faces, predictions, data.train, models)
    all_scores["calibration_error"] = compute_calibration_error(probabilities, faces.labels)
    result = {"format": FORMAT, "data": source, "class_names": list(faces.class_names)}
    result |= {"mirror": mirror, "all": all_scores, "unseen": unseen_scores}
    if faces.yaws is not None:
        result["views"] = score_by_view(faces, predictions, image_metrics)
    return result


def score_by_view(
    faces: FaceSet, predictions: np.ndarray, image_metrics: dict[str, np.ndarray] | None = None
) -> dict[str, dict]:
    """Scores at each known yaw, to the nearest 45 degrees, then "±45", "±90" and all "turned"."""
    yaws = np.round(faces.columns()["yaws"] / 45) * 45  # NaN, an unknown yaw, matches no mask
    masks = {str(int(yaw)): yaws == yaw for yaw in np.unique(yaws[np.isfinite(yaws)])}
    masks |= {"±45": abs(yaws) == 45, "±90": abs(yaws) == 90, "turned": abs(yaws) > 0}
    views = {view: _summarize(faces, predictions, m) for view, m in masks.items() if m.any()}
    if image_metrics:
        for view, scores in views.items():
            scores["closeness"] = {
                k: float(v[masks[view]].mean()) for k, v in image_metrics.items()
            }
    return views
