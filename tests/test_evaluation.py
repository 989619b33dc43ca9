"""Which faces a model is tested on, its scores by view, and the evaluate command."""

import json
import shutil
import zlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter
from torch import nn

from ferlib.cli import main
from ferlib.data import FaceSet, Split, mix, open_faces, split
from ferlib.data.pairs import Pairs, pair_views
from ferlib.data.resizing import resize_crops
from ferlib.metadata import get_metadata
from ferlib.models import TinyNet, load_model, predict_probabilities, save_model
from ferlib.models.gan import LDGAN
from ferlib.models.gan.inference import frontalize_crops
from ferlib.report.evaluation import evaluate, make_test_only_split, score_by_view, split_for
from ferlib.report.image_quality import compute_detail, compute_image_metrics
from ferlib.report.metrics import confusion_matrix
from ferlib.report.tables import format_score, format_table
from ferlib.training import RECIPES, train
from ferlib.training.gan import GanRecipe, train_gan
from ferlib.training.provenance import record_training_data
from ferlib.training.runs import record_run

ONE_EPOCH = replace(RECIPES["quick"], epochs=1, sizes=(48,))


def make_faces(count, name="group"):
    """One random image per person. The first images of a set depend only on its name."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    images = rng.integers(0, 256, (count, 48, 48), np.uint8)
    return FaceSet(name, images, np.arange(count) % 7, np.arange(count))


def make_anonymous_faces(count):
    return replace(make_faces(count), people=None)


def build_classifier(data=None, **options):
    model = TinyNet([[2]], **options)
    if data is not None:
        record_training_data(model, data)
    return model


def get_people(*parts):
    return {person for part in parts for person in part.people.tolist()}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(3, 20), st.integers(0, 3)), max_size=2), st.integers(3, 30))
def test_no_model_is_tested_on_a_subject_that_any_of_them_saw(runs, count):
    splits = [split(make_faces(size), seed) for size, seed in runs]
    models = [build_classifier(mix([data, split(make_faces(3, "other"))])) for data in splits]
    train, val, test = split_for(make_faces(count), *models)
    assert not get_people(test) & get_people(*(part for data in splits for part in data[:2]))
    assert not get_people(val) & get_people(*(data.train for data in splits))
    assert sorted([*train.people, *val.people, *test.people]) == list(range(count))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(10, 30), st.integers(1, 10))
def test_adding_images_puts_no_seen_image_in_the_test_part(count, added_count):
    data = split(make_anonymous_faces(count))
    test = split_for(make_anonymous_faces(count + added_count), build_classifier(data)).test
    assert len(test) > 0
    for part in (data.train, data.val):
        assert not np.isin(test.compute_image_hashes(), part.compute_image_hashes()).any()


def test_one_seen_image_excludes_its_subject_from_a_renamed_set():
    faces = replace(make_faces(12), people=np.arange(12) // 2)
    model = build_classifier(Split(faces[:1], faces[2:3], None))
    result = evaluate(model, make_test_only_split(replace(faces, name="renamed")))
    assert (result["all"]["people"], result["data"]["excluded"]) == (4, 4)


def make_official_faces():
    """20 training, 5 validation and 10 test faces. Two test faces duplicate training faces."""
    faces = make_anonymous_faces(33)[np.r_[:33, 0, 1]]
    return replace(faces, parts=np.repeat(["train", "val", "test"], [20, 5, 10]))


def test_an_official_test_part_keeps_its_own_duplicates_under_all():
    faces = make_official_faces()
    model = build_classifier(split(faces))
    result = evaluate(model, split_for(faces, model))
    assert (result["all"]["faces"], result["unseen"]["faces"]) == (10, 8)


def test_an_official_test_part_loses_the_faces_that_the_model_trained_on():
    faces = make_official_faces()
    model = build_classifier(Split(faces[:30], faces[:1], None))
    assert evaluate(model, split(faces))["data"]["excluded"] == 5


def test_the_training_part_alone_is_refused_as_a_test():
    data = split(make_official_faces())
    model = build_classifier(data)
    with pytest.raises(ValueError, match=r"no faces left .* trained or validated on"):
        evaluate(model, split_for(data.train, model))


def test_the_default_split_is_kept_for_its_own_model_and_for_one_of_another_set():
    default = split(make_faces(20))
    models = build_classifier(default), build_classifier(split(make_faces(20, "other"), seed=1))
    actual = split_for(make_faces(20), *models)
    assert list(map(get_people, actual)) == list(map(get_people, default))


def test_subjects_are_recorded_through_training_saving_and_fine_tuning(tmp_path):
    model, first, second = build_classifier(), split(make_faces(8)), split(make_faces(20)[6:])
    train(model, first, ONE_EPOCH, progress=False)
    save_model(model, tmp_path / "first")
    test = split_for(make_faces(9), load_model(tmp_path / "first")).test
    assert get_people(test) == {8} | get_people(first.test)

    record_run(tmp_path, lambda: load_model(tmp_path / "first"), second, ONE_EPOCH, progress=False)
    test = split_for(make_faces(22), load_model(tmp_path)).test
    assert get_people(test) == set(range(22)) - get_people(*first[:2], *second[:2])


def test_the_ema_generator_has_the_training_subjects(views, tmp_path):
    data, recipe = split(views, seed=1), GanRecipe(epochs=1, steps=1, batch_size=2, ema_decay=0.9)
    generator, _ = train_gan(LDGAN("tiny"), data, recipe, tmp_path, progress=False)
    save_model(generator, tmp_path / "gan", half=True)
    for part, subjects in get_metadata(load_model(tmp_path / "gan")).subjects.items():
        assert set(subjects) == {f"rendered heads/{n}" for n in get_people(getattr(data, part))}


@pytest.mark.parametrize(("part", "count"), [("train", 9), ("val", 9 - 6), ("test", 9 - 6 - 1)])
def test_evaluate_excludes_seen_subjects_from_any_split(part, count):
    model = build_classifier(split(make_faces(8)))
    assert evaluate(model, Split(*[make_faces(9)] * 3), part)["all"]["people"] == count


def test_classes_are_matched_by_name():
    model = build_classifier(num_classes=3)
    get_metadata(model).class_names = ("bored", "engaged", "puzzled")
    faces = replace(make_faces(5), labels=np.array([0, 0, 0, 0, 1]))
    result = evaluate(model, make_test_only_split(replace(faces, class_names=("puzzled", "bored"))))
    assert np.sum(result["all"]["matrix"], axis=1).tolist() == [1, 0, 4]
    capitalised = make_test_only_split(replace(faces, class_names=("Puzzled", "Bored")))
    assert evaluate(model, capitalised)["all"] == result["all"]
    with pytest.raises(
        ValueError, match=r"class 'anger', which is not one of bored, engaged, puzzled"
    ):
        evaluate(model, make_test_only_split(faces))


def test_scores_by_view_skip_unknown_yaws():
    faces = replace(make_faces(7), yaws=np.array([-90, -50, -10, 0, 30, 80, np.nan]))
    predictions = np.where([0, 1, 1, 0, 1, 1, 1], faces.labels, 6)
    views = score_by_view(faces, predictions, {"distance": np.arange(7.0)})
    assert {name: (scores["faces"], scores["accuracy"]) for name, scores in views.items()} == {
        **{"-90": (1, 0), "-45": (1, 1), "0": (2, 0.5), "45": (1, 1), "90": (1, 1)},
        **{"±45": (2, 1), "±90": (2, 0.5), "turned": (4, 0.75)},
    }
    assert views["turned"]["closeness"] == {"distance": (0 + 1 + 4 + 5) / 4}


def test_the_classifier_receives_the_generated_faces(views):
    torch.manual_seed(0)
    model, generator, data = build_classifier(), LDGAN("tiny"), split(views[views.yaws <= 0])
    batches = []
    model.register_forward_pre_hook(lambda _, inputs: batches.append(inputs[0]))
    result = evaluate(model, data, mirror=False, frontaliser=generator)
    generated = frontalize_crops(generator, data.test.images, data.test.landmarks)
    np.testing.assert_allclose(255 * torch.cat(batches)[:, 0], resize_crops(generated), atol=1e-3)
    predictions = predict_probabilities(model, generated, mirror=False).argmax(1)
    assert result["all"]["matrix"] == confusion_matrix(data.test.labels, predictions).tolist()
    distances = compute_image_metrics(generated, pair_views(data.test))["distance"]
    expected = distances[data.test.yaws != 0].mean()
    assert result["views"]["turned"]["closeness"]["distance"] == pytest.approx(expected)


def test_image_metrics(views):
    faces = views[(views.labels == 3) & (views.yaws == 0)]
    targets = faces.images // 2
    pairs = Pairs(faces, targets, np.arange(4))

    def compute_means(generated):
        return {name: x.mean() for name, x in compute_image_metrics(generated, pairs).items()}

    unchanged = {"sharpness": 1, "same_person": 1}
    expected = unchanged | {"distance": 0, "skin": 0, "psnr": 100, "ssim": 1}
    assert compute_means(targets) == pytest.approx(expected)
    brighter = compute_means(targets + 51)
    assert brighter.pop("ssim") < 1
    expected = unchanged | {"distance": 0.2, "skin": 0.2, "psnr": 20 * np.log10(5)}
    assert brighter == pytest.approx(expected)
    assert compute_means(targets[[1, 0, 2, 3]])["same_person"] == 0.5
    assert compute_means(gaussian_filter(targets, (0, 3, 3, 0)))["sharpness"] < 0.5
    assert compute_means(0 * targets)["sharpness"] == 0


def test_a_checkerboard_is_not_detail():
    checkerboard = 255 * (np.indices((1, 128, 128, 3))[1:3].sum(0) % 2)
    assert compute_detail(checkerboard.astype(np.uint8)) == 0


def test_tables():
    assert format_score({"accuracy": 0.714, "accuracy_interval": [0.5, 1]}) == "71.4 (50.0–100.0)"
    assert format_score({"accuracy": 0.714, "accuracy_interval": None}) == "71.4"
    assert format_table([["a", "bb"], ["ccc", "d"]]) == "| a   | bb |\n| --- | -- |\n| ccc | d  |"


def test_a_set_with_a_training_part_is_never_scored_whole():
    with pytest.raises(ValueError, match="training part of its own"):
        make_test_only_split(make_official_faces())


def test_the_command_excludes_training_images_from_a_reorganised_directory(tmp_path, capsys):
    for index, image in enumerate(make_faces(30).images):
        class_directory = tmp_path / "faces" / ("a$^$", "b")[index % 2]
        class_directory.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(class_directory / f"{index}.png")
    data = split(open_faces(tmp_path / "faces"))
    save_model(build_classifier(data, num_classes=2), tmp_path / "weights")
    directory = (tmp_path / "faces").rename(tmp_path / "renamed")
    arguments = ["evaluate", str(directory), "--model", str(tmp_path / "weights"), "--part", "all"]
    assert main([*arguments, "--plot", str(tmp_path / "matrix.png")]) == 0
    assert f"Excluded {30 - len(data.test)} faces" in capsys.readouterr().out
    assert Image.open(tmp_path / "matrix.png").format == "PNG"


def test_the_command_scores_a_whole_directory_and_warns_in_one_line(kdef, tmp_path, capsys):
    directory = shutil.copytree(kdef, tmp_path / "kdef")
    (directory / "AF01/AF01HAS.JPG").write_bytes(b"not an image")
    save_model(build_classifier(), tmp_path / "weights")
    options = ["--model", str(tmp_path / "weights"), "--part", "all", "--json"]
    assert main(["evaluate", str(directory), *options]) == 0
    output, errors = capsys.readouterr()
    result = json.loads(output)
    assert result["data"]["part"] == "all"
    assert (result["all"]["faces"], result["all"]["people"]) == (11, 4)
    assert "ferlib evaluate: " in errors
    assert "Warning" not in errors


def test_the_votes_recipe_learns_the_vote_distribution():
    votes = np.tile([6, 0, 0, 4, 0, 0, 0], (4, 1))
    faces = replace(make_faces(4), labels=np.zeros(4, int), votes=votes)
    recipe = replace(
        ONE_EPOCH, epochs=40, optimizer="adamw", learning_rate=0.3, label_smoothing=0, votes=True
    )
    model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1, 7))
    nn.init.zeros_(model[2].weight), nn.init.zeros_(model[2].bias)
    train(model, split(faces), recipe, progress=False)
    np.testing.assert_allclose(predict_probabilities(model, faces.images), votes / 10, atol=0.05)
