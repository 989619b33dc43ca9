"""Score classifiers on every source of turned faces, and write one record for all of them.

python scripts/score_sources.py data runs/sources/* --out data/results/sources/scores.json

The directory holds fer2013/, london/ and cmu/. London's score uses its validation and test people
together. CMU's straight and side views are used whole, with and without sunglasses.
"""

import argparse
from pathlib import Path

import numpy as np
from cmu_faces import SIDE_POSES, read_cmu

from ferlib.data import FaceSet, open_faces, split
from ferlib.data.names import find_label
from ferlib.expressions import EXPRESSIONS
from ferlib.faces.images import to_grey
from ferlib.models import load_model, predict_probabilities
from ferlib.report.evaluation import find_seen_faces
from ferlib.report.metrics import summarize_predictions
from ferlib.sizes import CLASSIFIER_IMAGE_SIZE
from ferlib.training.runs import RECORD_FILE, read_record, write_record


def open_cmu(directory: Path, poses: tuple[str, ...]) -> FaceSet:
    rows = [
        (to_grey(face.crop), find_label(face.expression, EXPRESSIONS), face.person)
        for face in read_cmu(directory, poses, CLASSIFIER_IMAGE_SIZE)
    ]
    images, labels, people = map(np.array, zip(*rows, strict=True))
    return FaceSet("CMU", images, labels, people)


def open_groups(data_directory: Path, part: str) -> dict[str, FaceSet]:
    london, heads = open_faces(data_directory / "london"), open_faces("heads")
    london_split = split(london)
    london = london[~np.isin(london.columns()["people"], london_split.train.columns()["people"])]
    groups = {"FER+": getattr(split(open_faces(data_directory / "fer2013/fer2013new.csv")), part)}
    for name, faces in (("London", london), ("Rendered", heads)):
        for yaw in (0, 45, 90):
            groups[f"{name} {yaw}"] = faces[abs(faces.columns()["yaws"]) == yaw]
    for name, poses in (("straight", ("straight",)), ("side", SIDE_POSES)):
        groups[f"CMU {name}"] = open_cmu(data_directory / "cmu", poses)
    return groups


def score_model(source: str, groups: dict[str, FaceSet]) -> dict:
    model, scores = load_model(source), {}
    for name, faces in groups.items():
        if faces.people is not None and find_seen_faces(faces, [model], ["train"]).any():
            raise ValueError(f"{source} was trained on people in the group {name!r}.")
        predictions = predict_probabilities(model, faces.images).argmax(1)
        scores[name] = summarize_predictions(faces.labels, predictions, faces.people)
    record_path = Path(source, RECORD_FILE)
    return {"scores": scores} | ({"run": read_record(record_path)} if record_path.exists() else {})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("models", nargs="+", help="shipped names, weights files or runs")
    parser.add_argument("--part", choices=("val", "test"), default="test", help="of FER+")
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    groups, rows = open_groups(args.data_directory, args.part), {}
    for source in args.models:
        rows[Path(source).name] = row = score_model(source, groups)
        print(source, {name: f"{each['accuracy']:.1%}" for name, each in row["scores"].items()})
    write_record(args.out, {"format": 1, "ferplus_part": args.part, "rows": rows}, indent=None)
