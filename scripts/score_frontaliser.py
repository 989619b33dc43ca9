"""Measure whether a frontaliser keeps the expression and the person, and write the record.

    python scripts/score_frontaliser.py data/fer2013 data/london data/cmu

Each input has a reference photo: itself for FER2013, and the same person's frontal photo with the
same expression for London and CMU. The expression is kept if the classifier predicts the same
class for the output and the reference. The person is kept if the output is nearest to its own
reference among a gallery, by the correlation of grey pixels in the inner face. That is no face
recogniser: it also rewards keeping the lighting. The "input" row scores the unchanged inputs.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from cmu_faces import SIDE_POSES, read_cmu

from ferlib import load_model
from ferlib.data import FaceSet, duplicated, open_faces, open_paired, split
from ferlib.data.pairs import pair_views
from ferlib.data.resizing import resize_crops
from ferlib.data.turning import align_frontal_face
from ferlib.models import predict_probabilities
from ferlib.models.gan import GAN_IMAGE_SIZE, Warp
from ferlib.models.gan.inference import frontalize_crops
from ferlib.models.gan.warp import estimate_yaw
from ferlib.models.serialization import load_frontaliser
from ferlib.report.evaluation import split_for
from ferlib.training.devices import describe_hardware
from ferlib.training.runs import write_record

RECORD = Path(__file__).parents[1] / "data/results/ld-gan/preservation.json"
FRONTALISERS = ("ld-gan", "ld-gan-warp")
FER2013_COUNT, GALLERY_SIZE = 240, 60

# Crops, their landmarks, their reference crops, the references' identities, and named row masks.
Inputs = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, np.ndarray]]


def prepare_fer2013(faces: FaceSet, part: str) -> Inputs:
    data = split(faces)
    faces = getattr(data, part)
    faces = faces[~duplicated(faces, data.train)][:FER2013_COUNT]
    aligned = filter(None, (align_frontal_face(image, max_yaw=90) for image in faces.images))
    crops, landmarks = map(np.array, zip(*aligned, strict=True))
    yaws = estimate_yaw(torch.tensor(landmarks)).rad2deg().abs().numpy()
    groups = {"all": yaws >= 0, "yaw over 20": yaws > 20}
    return crops, landmarks, crops, np.arange(len(crops)), groups


def prepare_london(faces: FaceSet) -> Inputs:
    pairs = pair_views(faces)
    yaws = abs(pairs.faces.columns()["yaws"])
    groups = {"±45": yaws == 45, "±90": yaws == 90, "turned": yaws > 0}
    columns = pairs.faces.columns()
    return columns["images"], columns["landmarks"], pairs.targets, columns["people"], groups


def prepare_cmu(directory: Path) -> Inputs:
    """Side views without sunglasses."""
    read = partial(read_cmu, directory, size=GAN_IMAGE_SIZE, eyes="open")
    frontal = {(face.person, face.expression): face.crop for face in read(("straight",))}
    rows = [
        (face.crop, face.landmarks, frontal[face.person, face.expression], face.person)
        for face in read(SIDE_POSES)
        if (face.person, face.expression) in frontal
    ]
    crops, landmarks, references, people = map(np.array, zip(*rows, strict=True))
    return crops, landmarks, references, people, {"turned": np.ones(len(rows), bool)}


def embed_pixels(crops: np.ndarray) -> np.ndarray:
    """Unit vectors whose dot product is the correlation of two inner faces."""
    pixels = resize_crops(crops)[:, 8:44, 8:40].reshape(len(crops), -1).astype(float)
    pixels -= pixels.mean(1, keepdims=True)
    return pixels / (np.linalg.norm(pixels, axis=1, keepdims=True) + 1e-9)


def predict_classes(classifier: torch.nn.Module, crops: np.ndarray, cache: dict) -> np.ndarray:
    """Classify only the crops that are not in `cache`: references and frontal outputs repeat."""
    if missing := {crop.tobytes(): crop for crop in crops if crop.tobytes() not in cache}:
        images = resize_crops(np.array(list(missing.values())))
        cache.update(zip(missing, predict_probabilities(classifier, images).argmax(1), strict=True))
    return np.array([cache[crop.tobytes()] for crop in crops])


def score_outputs(outputs: np.ndarray, inputs: Inputs, predict: Callable) -> dict:
    _, _, references, identities, groups = inputs
    predicted, expected = predict(outputs), predict(references)
    similarity = embed_pixels(outputs) @ embed_pixels(references).T
    ranks = np.unique(identities, return_inverse=True)[1]
    gallery = ranks % max(1, round(ranks.max() / GALLERY_SIZE))
    nearest = np.where(gallery[:, None] == gallery, similarity, -np.inf).argmax(1)
    return {
        name: {
            "count": int(mask.sum()),
            "gallery_size": int((ranks.max() + 1) / (gallery.max() + 1)),
            "expression_kept": float((predicted == expected)[mask].mean()),
            "nearest_to_own_photo": float((identities[nearest] == identities)[mask].mean()),
        }
        for name, mask in groups.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("fer2013", help="the directory with fer2013.csv")
    parser.add_argument("london", help="the London Set's directory")
    parser.add_argument("cmu", type=Path, help="the directory of the CMU Face Images")
    parser.add_argument("--frontaliser", nargs="+", default=FRONTALISERS, help="names or paths")
    parser.add_argument("--classifier", default="multiview")
    parser.add_argument("--part", choices=("val", "test"), default="test", help="CMU is used whole")
    parser.add_argument("--out", type=Path, default=RECORD)
    args = parser.parse_args()
    classifier = load_model(args.classifier)
    generators = {Path(name).stem: load_frontaliser(name) for name in args.frontaliser}
    london = split_for(open_paired(args.london), classifier, *generators.values())
    datasets = {
        "FER2013": prepare_fer2013(open_faces(args.fer2013), args.part),
        "CMU": prepare_cmu(args.cmu),
        "London": prepare_london(getattr(london, args.part)),
    }
    predict = partial(predict_classes, classifier, cache={})
    scores: dict = {}
    for name, generator in ({"input": None, "warp": Warp()} | generators).items():
        for dataset, inputs in datasets.items():
            outputs = inputs[0] if generator is None else frontalize_crops(generator, *inputs[:2])
            groups = score_outputs(outputs, inputs, predict)
            scores.setdefault(name, {})[dataset] = groups
            for group, row in groups.items():
                print(
                    f"{name:12} {dataset:8} {group:12} n={row['count']:<4} expression "
                    f"{row['expression_kept']:.0%}, person {row['nearest_to_own_photo']:.0%}"
                )
    record = {
        "format": 1,
        "command": "python scripts/score_frontaliser.py data/fer2013 data/london data/cmu",
        "part": args.part,
        "classifier": Path(args.classifier).stem,
        "hardware": describe_hardware(torch.device("cpu")),
        "scores": scores,
    }
    write_record(args.out, record)


if __name__ == "__main__":
    main()
