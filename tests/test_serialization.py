"""Saving and loading weights with their metadata."""

import json
import pickle
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import save_file
from torch import nn

from ferlib.data import FaceSet, Split
from ferlib.metadata import ModelMetadata, get_metadata
from ferlib.models import LWCNN, Baseline, DenseNet, TinyNet, load_model, replace_head, save_model
from ferlib.models.densenet import LAYER_KINDS
from ferlib.models.storage import read_header
from ferlib.training.provenance import record_training_data

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 32, 32, 3), np.uint8)
FACES = FaceSet("set", IMAGES, np.arange(6) % 2, np.arange(6), class_names=("froh", "müde"))
DATA = Split(FACES[:3], FACES[3:5], FACES[5:])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "weights.safetensors"


def build_custom_network(num_classes):
    network = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, num_classes))
    network[1].weight = network[0].weight  # tied
    return network


def assert_same_output(first, second, shape):
    x = torch.rand(2, *shape)
    torch.testing.assert_close(first.eval()(x), second.eval()(x))


@pytest.mark.parametrize("kind", LAYER_KINDS)
def test_a_model_round_trips_with_its_metadata(path, kind):
    model = DenseNet(4, kind, (1, 2), num_classes=2, in_channels=3)
    model(torch.rand(3, 3, 32, 32))  # updates the running statistics
    record_training_data(model, DATA)
    get_metadata(model).temperature = 1.5
    save_model(model, path)
    random_state = torch.get_rng_state()
    loaded = load_model(path.parent)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert not loaded.training
    assert all(parameter.requires_grad for parameter in loaded.parameters())
    assert_same_output(loaded, model, (3, 32, 32))
    metadata = get_metadata(loaded)
    assert (
        metadata == get_metadata(model) == ModelMetadata.from_dict(json.loads(metadata.to_json()))
    )
    assert (metadata.class_names, metadata.input_shape) == (("froh", "müde"), (3, 32, 32))
    is_validation = metadata.contains_images("val", FACES.compute_image_hashes())
    assert is_validation.tolist() == [0, 0, 0, 1, 1, 0]


@pytest.mark.parametrize("factory", [build_custom_network, build_custom_network(7)])
def test_a_custom_network_loads_with_a_factory(path, factory):
    model = build_custom_network(7)
    save_model(model, path)
    assert_same_output(load_model(path, factory), model, (4,))
    with pytest.raises(ValueError, match="do not fit the factory's model"):
        load_model(path, TinyNet)


def test_a_modified_network_is_not_loaded_as_the_original(path):
    model = DenseNet(4)
    model.head[1] = nn.GELU()
    save_model(model, path)
    with pytest.raises(ValueError, match="custom network"):
        load_model(path)


def test_the_factory_that_a_file_names_is_not_imported(path, monkeypatch):
    (path.parent / "stored_factory.py").write_text("from ferlib.models import TinyNet")
    monkeypatch.syspath_prepend(path.parent)
    model = build_custom_network(7)
    get_metadata(model).factory = "stored_factory:TinyNet"
    save_model(model, path)
    with pytest.raises(ValueError, match="factory='stored_factory:TinyNet'"):
        load_model(path)
    assert "stored_factory" not in sys.modules


@pytest.mark.parametrize("class_names", ["abc", "abcdefg"])
@pytest.mark.parametrize("model", [TinyNet(), Baseline("mini-xception")], ids=["tiny", "baseline"])
def test_replace_head_reinitialises_only_the_output_layer(model, class_names):
    new_model, weights = replace_head(model, tuple(class_names)), model.state_dict()
    changed = [key for key, x in new_model.state_dict().items() if not torch.equal(x, weights[key])]
    assert changed == list(weights)[-2:]
    assert new_model(torch.rand(2, 1, 48, 48)).shape == (2, len(class_names))
    assert get_metadata(new_model).class_names == tuple(class_names)


def test_a_format_1_lwcnn_has_unnormalised_gates(path):
    model = LWCNN(normalize_gates=False)
    assert "exit.2.gate.2.bias" in model.state_dict()  # a key of format 1
    stored = {"architecture": "lwcnn", "settings": {"non_local": True, "squeeze": True}}
    header = {"format": 1, "kind": "weights", **stored}
    save_file(model.state_dict(), path, {"ferlib": json.dumps(header)})
    assert_same_output(load_model(path), model, (1, 48, 48))
    header = {"format": 1, "kind": "snapshot", "run": {"model": {"architecture": "lwcnn"}}}
    save_file({}, path, {"ferlib": json.dumps(header)})
    assert read_header(path, "snapshot")["run"]["model"]["normalize_gates"] is False


def test_weights_with_nan_are_refused(path):
    model = TinyNet()
    model.head[2].bias.data[3] = torch.nan
    save_model(model, path)
    with pytest.raises(ValueError, match=r"head\.2\.bias contains NaN"):
        load_model(path)


def test_a_pickle_is_never_opened(tmp_path):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "executed").touch, ()

    (tmp_path / "model.pt").write_bytes(pickle.dumps(Payload()))
    with pytest.raises(ValueError, match="not a ferlib weights file"):
        load_model(tmp_path / "model.pt")
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({}, "not a ferlib weights file"),
        ({"format": 99, "kind": "weights"}, "newer ferlib"),
        ({"format": 1, "kind": "snapshot"}, "is a snapshot file"),
        ({"format": 1, "kind": "weights", "settings": {"growth": 4}}, "do not fit"),
        ({"format": 2, "kind": "weights", "metadata": {"temperature": 0}}, "temperature"),
    ],
)
def test_an_invalid_file_is_explained(path, header, message):
    save_file({"x": torch.zeros(1)}, path, {"ferlib": json.dumps(header)})
    with pytest.raises(ValueError, match=message):
        load_model(path)


def test_an_unknown_name_lists_the_shipped_models():
    with pytest.raises(FileNotFoundError, match=r"multiview, dsc-densenet, .*ld-gan"):
        load_model("densenet")


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.integers(0, 2**64 - 1)), min_size=1, max_size=3))
def test_image_hashes_accumulate_without_loss(batches):
    metadata = ModelMetadata()
    for hashes in batches:
        metadata.add_image_hashes("train", np.array(hashes, np.uint64))
    expected = sorted({value % 2**40 for hashes in batches for value in hashes})
    assert metadata.get_image_hashes("train").tolist() == expected


def test_32000_hashes_are_compact_and_match_no_others():
    metadata, hashes = ModelMetadata(), np.random.default_rng(0).integers(0, 2**64, 132_000, "u8")
    metadata.add_image_hashes("train", hashes[:32_000])
    assert len(metadata.to_json()) < 150_000
    assert np.array_equal(metadata.contains_images("train", hashes), np.arange(132_000) < 32_000)


def test_recording_adds_the_teachers_data_and_resets_the_temperature():
    teacher, student = (TinyNet([[2]], num_classes=2, in_channels=3) for _ in range(2))
    record_training_data(teacher, DATA)
    metadata = get_metadata(student)
    metadata.temperature = 2
    record_training_data(student, Split(FACES[5:], FACES[:0], None), teacher)
    assert metadata.temperature == 1
    assert metadata.subjects["train"] == ["set/0", "set/1", "set/2", "set/5"]
    is_train = metadata.contains_images("train", FACES.compute_image_hashes())
    assert is_train.tolist() == [1, 1, 1, 0, 0, 1]
    smaller = replace(FACES, images=IMAGES[:, :16, :16])
    with pytest.raises(ValueError, match=r"teacher takes images of shape \(3, 32, 32\)"):
        record_training_data(student, Split(smaller, smaller, None), teacher)


@pytest.mark.parametrize(
    ("options", "message"), [({"in_channels": 3}, "num_classes=2"), ({}, "in_channels")]
)
def test_a_model_that_does_not_fit_the_data_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        record_training_data(TinyNet(**options), DATA)
