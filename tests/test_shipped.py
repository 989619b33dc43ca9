"""The shipped weights, the recorded runs and the figures in the docs must agree."""

import json
import runpy
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
import torch

import ferlib
from fercourse.pictures import GRACE_HOPPER
from ferlib.cli import main
from ferlib.data import open_paired
from ferlib.data.augment import SHARP, dim_light
from ferlib.data.pairs import pair_views
from ferlib.data.resizing import resize_crops
from ferlib.files import ASSETS
from ferlib.metadata import get_metadata
from ferlib.models import DenseNet, count_parameters, predict_probabilities, to_batch
from ferlib.models.gan.inference import frontalize_crops
from ferlib.models.serialization import SHIPPED
from ferlib.recognizer import crop_largest_face
from ferlib.report.evaluation import split_for
from ferlib.report.image_quality import compute_image_metrics
from ferlib.report.tables import format_score
from ferlib.training import RECIPES
from ferlib.training.checkpoint import compute_fingerprint, find_differences, get_defaults
from ferlib.training.gan import GAN_RECIPES

ROOT = Path(__file__).parents[1]
LONGER, FINISH = (replace(RECIPES[name], teacher="dsc-densenet") for name in ("longer", "finish"))
STUDENTS = {  # the recipe of each stage
    "dsc-densenet-small": [RECIPES["small"], LONGER, FINISH],
    "lwcnn": [RECIPES["lwcnn"], replace(LONGER, epochs=40), FINISH],
    "tiny": [RECIPES["tiny"], replace(LONGER, epochs=32, batch_size=128), FINISH],
}
FER2013_RUNS = STUDENTS | {
    "dsc-densenet": [RECIPES["best"]],
    "paper-recipe": [RECIPES["paper"]],
    "quick-recipe": [RECIPES["quick"]],
}
WARP_SCRIPT = runpy.run_path(str(ROOT / "scripts/train_warp_frontaliser.py"))
VOTES = {"votes": True, "label_smoothing": 0.03}
POSE_RUNS = {
    "multiview": [
        RECIPES["multiview"],
        replace(RECIPES["multiview"], ema_fraction=0.1),
        replace(RECIPES["longer"], epochs=8, learning_rate=0.003, ema_fraction=0.1, **VOTES),
        replace(RECIPES["finish"], **VOTES),
        replace(
            RECIPES["longer"],
            epochs=5,
            learning_rate=0.002,
            ema_fraction=0.1,
            finish_fraction=0.1,
            augmentation=replace(SHARP, pose=0.2, lighting=0.1, occlusion=0.1),
            **VOTES,
        ),
    ],
    "ld-gan": [GAN_RECIPES["best"]],
    "ld-gan-warp": [replace(WARP_SCRIPT["RECIPE"], steps=110, batch_size=24)],
}


def load_record(name):
    return json.loads((ROOT / "data/results" / f"{name}.json").read_text())


def load_stages(name):
    earlier = sorted((ROOT / "data/results" / name).glob("stage-*.json"))
    return [
        load_record(f"{name}/{stage}") for stage in [*(path.stem for path in earlier), "record"]
    ]


def read_page(name):
    return (ROOT / name).read_text("utf-8")


def count_matrix_differences(actual, expected):
    return np.abs(np.subtract(actual["all"]["matrix"], expected["all"]["matrix"])).sum()


def test_the_shipped_model_is_table_1():
    model = ferlib.load_model("dsc-densenet")
    assert not model.training
    assert count_parameters(model) == load_record("dsc-densenet/record")["model"]["parameters"]
    assert model.settings == DenseNet(32, "separable", (3, 6, 12, 8)).settings


@pytest.mark.parametrize(("run", "recipes"), (FER2013_RUNS | POSE_RUNS).items())
def test_each_run_used_the_current_recipe(run, recipes):
    for record, recipe in zip(load_stages(run), recipes, strict=True):
        assert find_differences(record["recipe"], asdict(recipe), get_defaults(recipe)) == []
        if run in FER2013_RUNS:
            assert (record["data"]["name"], record["data"]["train"]["faces"]) == ("FER2013", 28_709)


@pytest.mark.parametrize("name", STUDENTS)
def test_the_small_models_were_distilled_from_the_shipped_teacher(name):
    for index, record in enumerate(load_stages(name)):
        assert record["teacher"] == compute_fingerprint(ferlib.load_model("dsc-densenet"))
        assert (record["started_from"] is None) == (index == 0)
        assert count_parameters(ferlib.load_model(name)) == record["model"]["parameters"]
    assert load_record("dsc-densenet-small/record")["model"]["parameters"] <= 160_000


def test_the_results_page_is_generated_from_the_records():
    page, script = (
        read_page("docs/results.md"),
        runpy.run_path(str(ROOT / "scripts/build_tables.py")),
    )
    assert page.count("<!-- table ") == len(script["TABLES"])
    assert script["fill_tables"](page) == page
    assert format_score(load_record("multiview/london-val")["all"]) in page


def test_the_readme_quotes_the_records():
    scores = [
        load_record(f"{name}/test")["all"] for name in ("multiview", "dsc-densenet", *STUDENTS)
    ]
    profiles = ["multiview/london", "multiview/london-val", "frontal/london", "frontal/rendered"]
    profiles += ["ld-gan/rendered-frontal", "ld-gan/london-frontal"]
    for each in scores + [load_record(name)["views"]["±90"] for name in profiles]:
        assert f"{each['accuracy']:.1%}" in read_page("README.md")


def test_the_model_card_counts_the_parameters():
    lines = read_page("docs/model-card.md").splitlines()
    for name in SHIPPED:
        (line,) = (line for line in lines if line.startswith(f"| `{name}`"))
        assert f"{count_parameters(ferlib.load_model(name)):,}" in line


@pytest.mark.parametrize("name", ["multiview", "frontal", "ld-gan", "ld-gan-warp"])
def test_the_model_card_names_the_london_subjects(name):
    card = " ".join(read_page("docs/model-card.md").split())
    for part, subjects in get_metadata(ferlib.load_model(name)).subjects.items():
        london = [each.split("/")[1] for each in subjects if each.startswith("London Set/")]
        assert len(london) == {"train": 58, "val": 12}[part]
        assert " ".join(london) in card
        assert not {f"rendered heads/{person}" for person in range(70)} & set(subjects)


def test_the_frontaliser_is_small_and_keeps_expression_and_tone_in_any_light(views):
    assert (ASSETS / "ld-gan.safetensors").stat().st_size <= 8_000_000
    generator, pairs = ferlib.load_model("ld-gan"), pair_views(views)
    faces = pairs.faces
    generated = frontalize_crops(generator, faces.images, faces.landmarks)
    predictions = predict_probabilities(ferlib.load_model("frontal"), generated).argmax(1)
    assert (predictions == faces.labels).mean() > 0.75
    assert compute_image_metrics(generated, pairs)["skin"].mean() < 0.04

    fronts = faces[faces.yaws == 0]
    gain = 255 / np.percentile(fronts.images[:, 60:90, 40:88], 50, axis=(1, 2)).max(1)
    overexposed = (fronts.images * gain[:, None, None, None]).clip(0, 255).astype(np.uint8)
    brows = np.s_[:, 30:42, 30:98]  # darker than skin, so a tint shows here first
    generated = frontalize_crops(generator, overexposed, fronts.landmarks)
    assert np.abs(generated[brows].mean((1, 2)) - overexposed[brows].mean((1, 2))).mean() < 20


def test_the_default_frontaliser_keeps_a_frontal_photo_and_a_turned_expression(views):
    recognizer, (crop, _) = ferlib.Recognizer(), crop_largest_face(GRACE_HOPPER)
    assert np.abs(recognizer.frontalize(GRACE_HOPPER).astype(int) - crop).max() <= 1
    turned = views[views.yaws != 0]
    generated = frontalize_crops(recognizer.frontaliser, turned.images, turned.landmarks)
    predictions = predict_probabilities(ferlib.load_model("frontal"), generated).argmax(1)
    assert (predictions == turned.labels).mean() > 0.7


def test_the_default_classifier_works_in_low_light(views):
    torch.manual_seed(0)
    images = dim_light(to_batch(resize_crops(views.images)), 0.15)
    probabilities = ferlib.Recognizer().classify((255 * images[:, 0]).round().byte().numpy())
    assert (probabilities.argmax(1) == views.labels).mean() > 0.6


@pytest.mark.parametrize("name", ["dsc-densenet", *STUDENTS, "multiview"])
def test_evaluate_reproduces_the_record_on_real_fer2013(real_data, capsys, name):
    expected = load_record(f"{name}/test")
    source = real_data / "fer2013" / ("fer2013new.csv" if name == "multiview" else "")
    options = ["--model", name, "--json", *["--no-mirror"] * (not expected["mirror"])]
    assert main(["evaluate", str(source), *options]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["data"].items() >= expected["data"].items()
    assert result["unseen"]["faces"] == expected["unseen"]["faces"] < result["all"]["faces"]
    assert count_matrix_differences(result, expected) <= 4  # another processor may tip a near tie
    assert name != "multiview" or result["all"]["calibration_error"] <= 0.03


@pytest.mark.parametrize("name", ["multiview", "dsc-densenet", *STUDENTS])
def test_a_table_of_training_faces_is_refused(real_data, tmp_path, capsys, name):
    with (real_data / "fer2013/fer2013.csv").open() as file:
        lines = [next(file).rpartition(",")[0] for _ in range(100)]  # without the Usage column
    (tmp_path / "train.csv").write_text("\n".join(lines))
    assert main(["evaluate", str(tmp_path / "train.csv"), "--model", name]) == 1
    assert "trained or validated on" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("record", "options"),
    [
        ("multiview/london", []),
        ("ld-gan/london-frontal", ["--model", "frontal", "--frontalise", "ld-gan"]),
    ],
)
def test_evaluate_reproduces_the_records_on_real_profiles(real_data, capsys, record, options):
    assert main(["evaluate", str(real_data / "london"), "--json", *options]) == 0
    result, expected = json.loads(capsys.readouterr().out), load_record(record)
    if result["all"]["people"] != expected["all"]["people"]:
        pytest.skip("the records are for an 82-person copy of the London Set")
    assert count_matrix_differences(result, expected) <= 4


def test_predict_classifies_the_frontalised_photos_of_unseen_people(real_data):
    recognizer = ferlib.Recognizer()
    test = split_for(open_paired(real_data / "london"), ferlib.load_model("multiview")).test
    sides = test[test.yaws != 0][::3]
    fronts = [recognizer.frontalize(real_data / "london" / source) for source in sides.sources]
    predictions = [recognizer.predict(front)[0].expression for front in fronts]
    assert np.mean(np.array(predictions) == np.array(ferlib.EXPRESSIONS)[sides.labels]) > 0.75
