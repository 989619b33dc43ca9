"""Train on several data sets at once, each split by its own subjects first."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ferlib.data.faceset import FaceSet
from ferlib.data.names import find_label
from ferlib.data.splits import Split

MAX_REPEATS = 100
# Columns that are kept even if some sets lack them, and the value that those sets get.
FILL_VALUES = {"votes": 0, "coefficients": np.nan, "yaws": np.nan, "people": ""}


def mix(splits: Sequence[Split], repeat: Sequence[float] | None = None) -> Split:
    """One split from several. `repeat` gives the number of copies of each training part.

    A fraction takes that fraction of the part's subjects, or of its faces without `people`.
    Validation and test faces are included once. One set must have all the classes of the others.
    """
    repeat = [1.0] * len(splits) if repeat is None else repeat
    if len(repeat) != len(splits) or not all(0 < times <= MAX_REPEATS for times in repeat):
        raise ValueError(
            f"repeat needs {len(splits)} values, above 0 and up to {MAX_REPEATS}, got {repeat}."
        )
    train, val, test = zip(*splits, strict=True)
    return Split(*map(concatenate_faces, (list(map(_repeat_faces, train, repeat)), val, test)))


def concatenate_faces(sets: Sequence[FaceSet]) -> FaceSet:
    """Concatenate `sets`. `people` and `takes` gain their set's name as a prefix."""
    if len(sets) == 1:
        return sets[0]
    names = [faces.name for faces in sets]
    if len(set(names)) < len(names):  # they may share subjects, whom they would split differently
        raise ValueError(f"Two of these sets have one name: {', '.join(names)}. Give each once.")
    class_names = max((faces.class_names for faces in sets), key=len)
    sets = [align_classes(faces, class_names) for faces in sets]
    sets = [replace(faces, image_hashes=faces.compute_image_hashes()) for faces in sets]
    columns: dict = {}
    for name, example in {k: v for faces in sets for k, v in faces.columns().items()}.items():
        if name in FILL_VALUES or all(name in faces.columns() for faces in sets):
            columns[name] = np.concatenate([_get_column(faces, name, example) for faces in sets])
    rendered = any(faces.rendered for faces in sets)
    return FaceSet(" + ".join(names), rendered=rendered, class_names=class_names, **columns)


def align_classes(faces: FaceSet, class_names: Sequence[str]) -> FaceSet:
    """`faces` with labels and votes that index `class_names`."""
    if faces.class_names == tuple(class_names):
        return faces
    matrix = np.zeros((len(faces.class_names), len(class_names)), np.int64)  # old to new labels
    for old_label, name in enumerate(faces.class_names):
        if (new_label := find_label(name, class_names)) is not None:
            matrix[old_label, new_label] = 1
        elif old_label in faces.labels:
            names = ", ".join(class_names)
            raise ValueError(f"{faces.name} has the class {name!r}, which is not one of {names}.")
    votes = None if faces.votes is None else faces.votes @ matrix
    labels = matrix.argmax(axis=1)[faces.labels]
    return replace(faces, labels=labels, votes=votes, class_names=tuple(class_names))


def get_subject_ids(faces: FaceSet) -> np.ndarray:
    """Each face's subject as "data set/subject", which is unique across sets; "" if unknown."""
    if faces.people is None:
        return np.full(len(faces), "")
    names = faces.people.astype(str)
    is_final = (names == "") | (np.char.find(names, "/") >= 0)  # only `mix` adds a slash
    return np.where(is_final, names, np.char.add(f"{faces.name}/", names))


def _get_column(faces: FaceSet, name: str, example: np.ndarray) -> np.ndarray:
    column = get_subject_ids(faces) if name == "people" else getattr(faces, name)
    if column is None:
        dtype = np.float32 if name == "yaws" else example.dtype
        return np.full((len(faces), *example.shape[1:]), FILL_VALUES[name], dtype)
    return np.char.add(f"{faces.name}/", column) if name == "takes" else column


def _repeat_faces(faces: FaceSet, times: float) -> FaceSet:
    if times == 1 or not len(faces):
        return faces
    copy_count, remainder = divmod(max(1, round(times * len(faces))), len(faces))
    # Files are sorted by class or view, so a prefix of the set would be a biased sample.
    if faces.people is None:
        order = np.random.default_rng(0).permutation(len(faces))
    else:
        order = np.argsort(faces.people, kind="stable")
    copies = np.tile(np.arange(len(faces)), copy_count)
    return faces[np.concatenate([copies, np.sort(order[:remainder])])]
