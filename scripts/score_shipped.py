"""Score the shipped models on unseen faces, and rewrite those records in data/results/.

python scripts/score_shipped.py DATA_DIRECTORY [PATTERN...]

The directory holds fer2013/ and london/. A pattern, such as "multiview/*", selects records.
"""

import argparse
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ferlib.data import FaceSet, open_faces, open_paired
from ferlib.models import load_model
from ferlib.models.gan import Warp
from ferlib.report.evaluation import evaluate, make_test_only_split, split_for
from ferlib.training.runs import write_record

RESULTS = Path(__file__).parents[1] / "data/results"
SOURCES = {"fer2013": "fer2013", "ferplus": "fer2013/fer2013new.csv", "london": "london"}


class Job(NamedTuple):
    model: str
    source: str  # "rendered", or a key of SOURCES
    part: str = "test"
    frontaliser: str | None = None


JOBS = {
    "multiview/london-val": Job("multiview", "london", "val"),
    "multiview/test": Job("multiview", "ferplus"),
}
for source in ("london", "rendered"):
    for name in ("frontal", "dsc-densenet", "multiview"):
        JOBS[f"{name}/{source}"] = Job(name, source)
    for frontaliser in ("warp", "ld-gan", "ld-gan-warp"):
        JOBS[f"{frontaliser}/{source}-frontal"] = Job("frontal", source, frontaliser=frontaliser)
    JOBS[f"ld-gan/{source}-multiview"] = Job("multiview", source, frontaliser="ld-gan")
for name in ("dsc-densenet", "dsc-densenet-small", "lwcnn", "tiny"):
    for part in ("val", "test"):
        JOBS[f"{name}/{part}"] = Job(name, "fer2013", part)


@cache
def open_source(data_directory: Path, source: str, is_paired: bool) -> FaceSet:
    if source == "rendered":  # the test part of "crowd", without rendering the rest
        return open_paired("heads")
    return (open_paired if is_paired else open_faces)(data_directory / SOURCES[source])


def run_job(job: Job, data_directory: Path) -> dict:
    models = [load_model(job.model)]
    if job.frontaliser:
        models.append(Warp() if job.frontaliser == "warp" else load_model(job.frontaliser))
    faces = open_source(data_directory, job.source, bool(job.frontaliser))
    data = make_test_only_split(faces) if job.source == "rendered" else split_for(faces, *models)
    frontaliser = models[1] if job.frontaliser else None
    return evaluate(models[0], data, job.part, mirror=job.model != "tiny", frontaliser=frontaliser)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"])
    args = parser.parse_args()
    for record_name, job in JOBS.items():
        if any(fnmatch(record_name, pattern) for pattern in args.patterns):
            result = run_job(job, args.data_directory)
            write_record(RESULTS / f"{record_name}.json", result, indent=None)
            views = result.get("views", {}) | {"all": result["all"]}
            print(
                record_name, {view: f"{scores['accuracy']:.1%}" for view, scores in views.items()}
            )
