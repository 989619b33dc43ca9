"""Files that a released ferlib wrote must keep opening, with the same meaning."""

import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from ferlib import Recognizer
from ferlib.data import FaceSet, Split
from ferlib.data.augment import Augmentation
from ferlib.experiment.classifiers import compare
from ferlib.experiment.frontalisers import Plan, run_experiment
from ferlib.experiment.store import read_results
from ferlib.metadata import get_metadata
from ferlib.models import DenseNet, load_model, predict_probabilities
from ferlib.models.gan import LDGAN, WIDTHS
from ferlib.models.gan.inference import frontalize_crops
from ferlib.report.paired import unpack_correctness
from ferlib.report.tables import format_comparison, format_experiment
from ferlib.training import Recipe
from ferlib.training.gan import GAN_RECIPES
from ferlib.training.runs import read_record, record_run

STORED = Path(__file__).parent / "stored"
IMAGES = (np.arange(14 * 48 * 48) ** 2 % 251).astype(np.uint8).reshape(14, 48, 48)
FACES = FaceSet("pattern", IMAGES, np.arange(14) % 7)
RUN = (
    partial(DenseNet, 2, depths=(1, 1, 1)),
    Split(*(replace(FACES, parts=np.full(14, part)) for part in ("train", "val", "test"))),
    Recipe(
        epochs=2,
        batch_size=7,
        optimizer="muon",
        learning_rate=0.01,
        schedule="linear",
        augmentation=Augmentation(flip=True),
    ),
)
RAMPS = (np.indices((2, 128, 128, 3)).T @ [90, 2, 3, 40] % 256).T.astype(np.uint8)
FRONT = [[38, 49], [90, 49], [64, 76], [44, 102], [84, 102]]
PROFILE = [[88, 49], [92, 49], [108, 76], [86, 102], [94, 102]]


def sample_frontal_pixels(generator):
    return frontalize_crops(generator, RAMPS, np.array([FRONT, PROFILE]))[:, 10::27, 10::27]


@pytest.fixture(params=sorted(STORED.glob("format-*")), ids=lambda path: path.name)
def run_directory(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "run")


def test_weights_reproduce_their_stored_probabilities(run_directory):
    expected = json.loads((run_directory / "expected.json").read_text())["probabilities"]
    np.testing.assert_allclose(
        predict_probabilities(load_model(run_directory), IMAGES[:2]), expected, atol=1e-5
    )


def test_a_snapshot_resumes_with_the_expected_loss(run_directory):
    (first_row,) = read_record(run_directory / "record.json")["history"]
    expected = json.loads((run_directory / "expected.json").read_text())["second_loss"]
    history = record_run(run_directory, *RUN, device="cpu")["history"]
    assert history[0] == first_row
    assert history[1]["loss"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("stored", sorted(STORED.glob("frontaliser-*")), ids=lambda path: path.name)
def test_a_frontaliser_reproduces_its_stored_pixels_and_subjects(stored):
    generator, expected = load_model(stored), json.loads((stored / "expected.json").read_text())
    np.testing.assert_allclose(
        sample_frontal_pixels(generator).astype(int), expected["pixels"], atol=1
    )
    assert get_metadata(generator).subjects == expected["people"]


@pytest.mark.parametrize("stored", sorted(STORED.glob("onnx-*")), ids=lambda path: path.name)
def test_an_export_reproduces_its_stored_probabilities(stored):
    expected = json.loads((STORED / "format-1/expected.json").read_text())["probabilities"]
    actual = Recognizer(stored / "model.onnx").classify(IMAGES[:2])
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("stored", sorted(STORED.glob("comparison-*")), ids=lambda path: path.name)
def test_a_comparison_preserves_its_rows_and_appends_new_ones(stored, tmp_path):
    directory = shutil.copytree(stored, tmp_path / "comparison")
    stored_row = read_results(directory / "results.json")["rows"]["mini-xception"]
    results = compare(directory, *RUN[1:], ["mini-xception", "lwcnn-plain"], progress=False)
    assert results["rows"]["mini-xception"] == stored_row
    run = stored_row["runs"]["0"]
    assert unpack_correctness(run).mean() == run["test"]["accuracy"]
    assert len(format_comparison(results).splitlines()) == 4


VIEWS = FaceSet(
    "ramps",
    (np.indices((16, 128, 128, 3)).T @ [23, 2, 3, 40] % 256).T.astype(np.uint8),
    np.arange(16) // 2 % 7,
    people=np.arange(16) // 4,
    yaws=np.tile(np.float32([0, 90]), 8),
    landmarks=np.tile(np.float32([FRONT, PROFILE]), (8, 1, 1)),
    takes=(np.arange(16) // 2).astype(str),
)
GAN_RECIPE = replace(
    GAN_RECIPES["quick"],
    epochs=2,
    steps=2,
    batch_size=4,
    pretrain_fraction=0.0,
    divergence_threshold=100.0,
)


@pytest.fixture
def micro_width(monkeypatch):
    """The fixtures' width, which keeps their files small."""
    widths = replace(
        WIDTHS["tiny"], encoder=(2,) * 5, latent_size=4, decoder=(2,) * 5, discriminator=(2,) * 6
    )
    monkeypatch.setitem(WIDTHS, "micro", widths)


def resume_stored_run(name, tmp_path, *arguments):
    """The second epoch's row after resuming, and the values that 0.4.0 gave."""
    directory = shutil.copytree(STORED / name, tmp_path / "run")
    history = record_run(directory, *arguments, device="cpu", progress=False)["history"]
    assert history[0] == read_record(STORED / name / "record.json")["history"][0]
    return history[1], json.loads((directory / "expected.json").read_text())


def test_a_gan_snapshot_resumes_with_the_expected_metrics(tmp_path, micro_width):
    arguments = partial(LDGAN, "micro"), Split(VIEWS, VIEWS, VIEWS), GAN_RECIPE
    row, expected = resume_stored_run("gan-snapshot-format-1", tmp_path, *arguments)
    expected["discriminator"] = expected.pop("critics")
    assert {name: row[name] for name in expected} == pytest.approx(expected, abs=3e-4)


def test_a_snapshot_with_a_teacher_and_an_ema_resumes_with_the_expected_metrics(tmp_path):
    recipe = replace(RUN[2], teacher=str(STORED / "format-1"), ema_fraction=0.5)
    row, expected = resume_stored_run("distilled-format-1", tmp_path, *RUN[:2], recipe)
    assert {name: row[name] for name in expected} == pytest.approx(expected, abs=3e-5)


def test_an_experiment_preserves_its_rows_and_appends_new_ones(tmp_path, micro_width):
    directory = shutil.copytree(STORED / "experiment-format-1", tmp_path / "experiment")
    stored = json.loads((directory / "results.json").read_text())["rows"]["ld-gan"]
    plan = Plan(recipe=GAN_RECIPE, classifier_faces=4, width="micro")
    results = run_experiment(
        directory, [VIEWS], plan, ["ld-gan", "all-views"], device="cpu", progress=False
    )
    run = results["rows"]["ld-gan"]["runs"]["0"]
    assert run["scores"] == stored["scores"]
    assert run["folds"][0]["recipe"]["learning_rate"] == stored["runs"][0]["recipe"]["rate"]
    assert list(results["rows"]) == ["frontal", "all-views", "ld-gan"]
    assert len(format_experiment(results, "ramps").splitlines()) == 5
