"""Checks for lesson 04's exercises."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

from fercourse.exercises import exercise, is_close, require, require_number, require_tensor
from fercourse.lesson04 import reference
from ferlib.data import FaceSet
from ferlib.data.dataset import FaceDataset


@exercise(FaceDataset)
def face_dataset(answer: Any) -> str:
    images = np.random.default_rng(0).integers(256, size=(5, 48, 48), dtype=np.uint8)
    faces = FaceSet("noise", images.copy(), np.array([3, 0, 6, 2, 5]))
    dataset = answer(faces)
    require(
        len(dataset) == 5,
        f"for 5 faces `__len__` must return 5, not {len(dataset)}. Use `len(self.faces)`.",
    )
    for index in range(5):
        item = dataset[index]
        require(
            isinstance(item, tuple | list) and len(item) == 2,
            "`__getitem__` must return a pair: `image, label`.",
        )
        image = require_tensor(item[0], (1, 48, 48), "the image, with its channel dimension,")
        require(
            image.dtype == torch.float32, f"the image must be `torch.float32`, not `{image.dtype}`."
        )
        require(image.max() <= 1, "the pixels must be from 0 to 1. Divide by 255.")
        require(
            is_close(image[0], images[index] / 255),
            "return `self.faces.images[index]` over 255. Without `self.`, `faces` is the "
            "notebook's whole data set.",
        )
        require(
            type(item[1]) is int and item[1] == faces.labels[index],
            "the label must be `self.faces.labels[index]`, as a Python `int`.",
        )
    offsets = iter(range(1, 100))
    transformed = answer(faces, lambda image: image + next(offsets))
    first, second = transformed[0][0].clone(), transformed[0][0]
    require(not is_close(first, dataset[0][0]), "apply `transform` to the image, if it is given.")
    require(
        not is_close(first, second),
        "call `transform` in `__getitem__`, so that each access gets a new random change.",
    )
    require(
        is_close(first, dataset[0][0] + 1),
        "call `transform` once per access, after the conversion to a tensor from 0 to 1.",
    )
    return "each item is a (1, 48, 48) tensor and its label, transformed at each access."


@exercise(reference.build_network)
def build_network(answer: Callable) -> str:
    actual, expected = answer(), reference.build_network()
    require(isinstance(actual, nn.Module), "return an `nn.Module`, such as an `nn.Sequential`.")
    require(answer() is not actual, "build a new network at each call.")
    layers = list(actual.modules())
    require(
        not any(isinstance(layer, nn.Softmax | nn.LogSoftmax) for layer in layers),
        "the network must output logits. The loss applies the softmax.",
    )
    require(
        all(layer.bias is None for layer in layers if isinstance(layer, nn.Conv2d)),
        "set `bias=False` in the convolutions: the batch normalisation after each has a shift.",
    )
    for layer_type in (nn.InstanceNorm2d, nn.Conv2d, nn.BatchNorm2d, nn.Linear):
        actual_count, expected_count = (
            sum(isinstance(layer, layer_type) for layer in model.modules())
            for model in (actual, expected)
        )
        require(
            actual_count == expected_count,
            f"expected {expected_count} `nn.{layer_type.__name__}`, but found {actual_count}.",
        )
    with torch.no_grad():
        for (name, target), source in zip(
            actual.named_parameters(), expected.parameters(), strict=False
        ):
            require_tensor(target, source.shape, f"the parameter `{name}`")
            target.copy_(source.normal_(std=0.3))
        images = torch.rand(4, 1, 48, 48)
        logits = require_tensor(actual(images), (4, 7), "the output for 4 images")
        require(
            is_close(logits, expected(images), 1e-3),
            "the parameters have the right shapes, but the output differs. Check each stride and "
            "padding, and that the order is convolution, batch normalisation, ReLU.",
        )
    return "with the same weights, your network and the reference give the same logits."


@exercise(reference.compute_cross_entropy)
def cross_entropy(answer: Callable) -> str:
    logits, labels = torch.randn(5, 7, requires_grad=True), torch.tensor([0, 6, 3, 3, 1])
    loss = answer(logits, labels)
    value, expected = require_number(loss, "the loss"), F.cross_entropy(logits, labels).item()
    require(not is_close(value, -expected), "the sign is wrong: the loss is minus the logarithm.")
    require(not is_close(value, 5 * expected), "return the mean over the batch, not the sum.")
    require(
        is_close(value, expected),
        f"expected {expected:.3f}, but got {value:.3f}. Take the softmax over the classes "
        "(`dim=1`), and select each row's true label.",
    )
    require(
        isinstance(loss, torch.Tensor) and loss.requires_grad,
        "return a tensor with its gradient. `.item()` and `.detach()` remove it.",
    )
    large_logits = 1000 * logits.detach()
    require(
        is_close(answer(large_logits, labels), F.cross_entropy(large_logits, labels)),
        "large logits give infinity or NaN. Use `log_softmax`.",
    )
    return "your loss equals `F.cross_entropy`, also for very large logits."


def _build_problem() -> tuple[nn.Module, DataLoader]:
    """A small model with batch norm, and a loader whose last batch is smaller than the others."""
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Linear(8, 3))
    inputs, labels = torch.randn(19, 4), torch.randint(3, (19,))
    return model, DataLoader(TensorDataset(inputs, labels), batch_size=8)


def _compute_smoothed_loss(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Differs from plain cross-entropy, to detect an answer that ignores `loss_function`."""
    return F.cross_entropy(logits, labels, label_smoothing=0.5)


def _require_metrics(result: Any, expected: tuple[float, float]) -> None:
    require(
        isinstance(result, tuple | list) and len(result) == 2, "return a pair: `loss, accuracy`."
    )
    for name, value, expected_value in zip(("loss", "accuracy"), result, expected, strict=True):
        require(
            not isinstance(value, torch.Tensor),
            f"return the {name} as a Python float. Use `.item()`.",
        )
        require(
            is_close(require_number(value, f"the {name}"), expected_value),
            f"expected the {name} {expected_value:.4f}, but got {value:.4f}. Use `loss_function`, "
            "and average over faces: the last batch is smaller than the others.",
        )


@exercise(reference.train_one_epoch)
def train_one_epoch(answer: Callable) -> str:
    model, loader = _build_problem()
    expected_model, events = deepcopy(model), []
    optimizer, expected_optimizer = (
        torch.optim.SGD(each.parameters(), lr=0.1, momentum=0.9) for each in (model, expected_model)
    )
    optimizer.register_step_post_hook(lambda *_: events.append("step"))
    model.register_forward_hook(lambda *_: events.append("train" if model.training else "eval"))
    result = answer(model.eval(), loader, _compute_smoothed_loss, optimizer)
    require("eval" not in events, "call `model.train()` first. Validation leaves it in eval mode.")
    require(
        events.count("step") == len(loader),
        f"call `optimizer.step()` once per batch: {len(loader)} times, not {events.count('step')}.",
    )
    require(
        not all(map(torch.equal, model.parameters(), expected_model.parameters())),
        "the weights did not change. Call `loss.backward()` after `zero_grad()` and before "
        "`step()`.",
    )
    expected = reference.train_one_epoch(
        expected_model, loader, _compute_smoothed_loss, expected_optimizer
    )
    require(
        all(map(is_close, model.parameters(), expected_model.parameters())),
        "the weights differ from the expected ones. Use `loss_function`, and call "
        "`optimizer.zero_grad()` for every batch, because gradients accumulate.",
    )
    _require_metrics(result, expected)
    return "your loop gives the same weights, loss and accuracy as the reference."


@exercise(reference.evaluate_model)
def evaluate_model(answer: Callable) -> str:
    model, loader = _build_problem()
    expected = reference.evaluate_model(deepcopy(model), loader, _compute_smoothed_loss)
    states = []
    model.register_forward_hook(lambda *_: states.append((model.training, torch.is_grad_enabled())))
    result = answer(model, loader, _compute_smoothed_loss)
    require(
        not any(is_training for is_training, _ in states),
        "call `model.eval()` first, or batch normalisation learns from the validation faces.",
    )
    require(
        not any(has_gradients for _, has_gradients in states),
        "run the model inside `with torch.no_grad():`.",
    )
    _require_metrics(result, expected)
    return "the loss and the accuracy are right, in evaluation mode and without gradients."
