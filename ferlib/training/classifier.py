"""Training a classifier: `train` > `epochs` > `train_one_epoch` > `train_step`."""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer

from ferlib.data import FaceSet, Split
from ferlib.data.augment import mix_up
from ferlib.data.loaders import FaceLoader
from ferlib.models import predict_probabilities
from ferlib.training.checkpoint import TrainingState, describe_run
from ferlib.training.cuda_graphs import GraphedStep, can_capture
from ferlib.training.devices import choose_device
from ferlib.training.distillation import compute_targets, load_teachers, predict_soft_targets
from ferlib.training.distributed import get_world_size, run_on_main_process, shard_batch
from ferlib.training.engine import Progress, StepResult, run_epochs
from ferlib.training.forward import run_forward, use_mixed_precision
from ferlib.training.optim import ModelEMA, make_optimizers
from ferlib.training.provenance import record_training_data
from ferlib.training.recipes import Recipe


def train_step(
    model: Callable[[Tensor], Tensor],
    optimizers: Sequence[Optimizer],
    images: Tensor,
    targets: Tensor,
    *,
    label_smoothing: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """Update `model` on `images` (N, C, H, W). Return the loss and the logits, on the device."""
    logits = model(images)
    loss = F.cross_entropy(logits, targets, label_smoothing=label_smoothing)
    for optimizer in optimizers:
        optimizer.zero_grad()
    loss.backward()
    for optimizer in optimizers:
        optimizer.step()
    return loss.detach(), logits.detach()


def make_step(
    model: nn.Module,
    optimizers: Sequence[Optimizer],
    loader: FaceLoader,
    recipe: Recipe,
    teachers: Sequence[nn.Module] = (),
    ema: ModelEMA | None = None,
) -> Callable[..., dict[str, Tensor]]:
    """All the device work for one batch of indices: augmentation, `train_step` and the EMA."""

    def step(indices: Tensor, *, size: int, is_finishing: bool) -> dict[str, Tensor]:
        limits = recipe.get_finishing_augmentation() if is_finishing else recipe.augmentation
        images, targets = loader.load_batch(indices, limits, size)
        if recipe.mixup and not is_finishing:
            images, targets = mix_up(images, targets, recipe.mixup)
        images, targets = shard_batch(images), shard_batch(targets)
        scale = get_world_size() * len(images) / len(indices)  # 1, unless shards are unequal
        forward = partial(run_forward, model, targets=targets, loss_scale=scale)
        labels = targets.argmax(1)
        if recipe.online_distillation:
            with use_mixed_precision(images.device):
                soft_targets = predict_soft_targets(teachers, images)
            targets = targets.lerp(soft_targets, recipe.distillation_weight)
        smoothing = recipe.label_smoothing
        loss, logits = train_step(forward, optimizers, images, targets, label_smoothing=smoothing)
        if ema:
            ema.update(model)
        accuracy = (logits.argmax(1) == labels).float().mean()
        return {"loss": scale * loss, "accuracy": scale * accuracy}

    return step


def train_one_epoch(
    step: Callable[..., dict[str, Tensor]],
    loader: FaceLoader,
    recipe: Recipe,
    learning_rate: Tensor,
    ema: ModelEMA | None,
    epoch: int,
) -> Iterator[StepResult]:
    """One shuffled pass. The host only sets the schedule's values and calls `step`."""
    face_count, full_size = recipe.count_epoch_faces(len(loader.images)), loader.images.shape[1]
    ema_window = max(recipe.ema_fraction * recipe.epochs * face_count / recipe.batch_size, 1)
    batches = loader.sample_epoch(face_count, recipe.batch_size)
    for index, indices in enumerate(batches):
        position = epoch + (index + 0.5) / len(batches)
        learning_rate.fill_(recipe.get_learning_rate(position))
        if ema:  # the first step replaces the random initial weights
            ema.decay.fill_(1 - 1 / ema_window if epoch or index else 0)
        size, is_finishing = (
            recipe.get_image_size(position, full_size),
            recipe.is_finishing(position),
        )
        yield step(indices, size=size, is_finishing=is_finishing), len(indices)


def validate(model: nn.Module, faces: FaceSet) -> dict[str, float]:
    try:
        probabilities = predict_probabilities(model, faces.images, mirror=False)
    except ValueError:  # the logits are not finite; `run_epochs` reports the divergence
        return {"val_loss": math.nan, "val_accuracy": math.nan}
    true_probabilities = probabilities[np.arange(len(faces)), faces.labels].clip(1e-9)
    accuracy = (probabilities.argmax(1) == faces.labels).mean()
    return {"val_loss": float(-np.log(true_probabilities).mean()), "val_accuracy": float(accuracy)}


def epochs(
    model: nn.Module,
    data: Split,
    recipe: Recipe,
    *,
    seed: int = 0,
    device: str | None = None,
    snapshot: str | Path | None = None,
    progress: Progress = True,
    started_from: str | None = None,
    cuda_graph: bool | None = None,
) -> Iterator[list[dict]]:
    """Train `model` in place, and yield the history so far after each epoch.

    With a `snapshot` path, the run is saved there. If the file exists, the run resumes from it,
    and first yields the stored history. `data.test` is never read. `cuda_graph` replays each step
    from a CUDA graph; by default it does so for networks built only of library layers.
    """
    if not (len(data.train) and len(data.val)):
        raise ValueError("Training needs a non-empty training part and validation part.")
    face_count, path = (
        recipe.count_epoch_faces(len(data.train)),
        Path(snapshot) if snapshot else None,
    )
    _check_shard_size(face_count, recipe.batch_size)
    target_device = choose_device(device)
    teachers = load_teachers(recipe.teacher, target_device)
    record_training_data(model, data, *teachers)
    description = describe_run(
        model,
        data,
        recipe,
        seed=seed,
        columns=["votes"] if recipe.votes else [],
        teachers=teachers,
        started_from=started_from,
        snapshot=path,
    )
    model.to(target_device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    targets = run_on_main_process(compute_targets, data.train, recipe, teachers)
    loader = FaceLoader(data.train, targets, target_device)
    learning_rate = torch.tensor(recipe.learning_rate, dtype=torch.float32, device=target_device)
    optimizers = make_optimizers(model, recipe, learning_rate)
    ema = ModelEMA(model) if recipe.ema_fraction else None
    step = make_step(model, optimizers, loader, recipe, teachers, ema)
    if cuda_graph is None:
        cuda_graph = can_capture([model, *teachers], target_device)
    if cuda_graph and target_device.type == "cuda":
        step = GraphedStep(step, target_device)

    def run_epoch(epoch: int) -> Iterator[StepResult]:
        model.train()
        return train_one_epoch(step, loader, recipe, learning_rate, ema, epoch)

    def finish_epoch(epoch: int) -> dict[str, float]:
        metrics = run_on_main_process(validate, model, data.val)
        if ema and epoch + 1 == recipe.epochs:
            model.load_state_dict(ema.module.state_dict())
            metrics = {f"unaveraged_{name}": value for name, value in metrics.items()}
            metrics |= run_on_main_process(validate, model, data.val)
        return metrics | {"learning_rate": recipe.get_learning_rate(epoch + 0.5)}

    state = TrainingState(
        networks=nn.ModuleDict({"classifier": model} | ({"ema": ema} if ema else {})),
        optimizers=optimizers,
        recipe=recipe,
        description=description,
        verify=partial(_check_same_function, model, data.val),
    )
    yield from run_epochs(
        state,
        run_epoch,
        finish_epoch,
        epoch_count=recipe.epochs,
        faces_per_epoch=face_count,
        seed=seed,
        snapshot=path,
        progress=progress,
    )


def train(model: nn.Module, data: Split, recipe: Recipe, **options: Any) -> list[dict]:
    """Run `epochs` to the end, with its options. Leaves `model` in eval mode, on the CPU."""
    *_, history = epochs(model, data, recipe, **options)
    model.cpu().eval()
    return history


def _check_shard_size(face_count: int, batch_size: int) -> None:
    smallest, world_size = face_count // math.ceil(face_count / batch_size), get_world_size()
    if world_size > 1 and smallest < 2 * world_size:
        raise ValueError(
            f"A batch of {smallest} faces is too small for {world_size} processes, which need 2 "
            "each for batch norm. Use fewer processes, or a larger batch_size."
        )


def _check_same_function(model: nn.Module, faces: FaceSet, weights: dict, history: list) -> None:
    """Refuse a snapshot after an edit to `forward`, which no comparison of layers can detect."""
    restored = nn.ModuleDict({"classifier": deepcopy(model)})
    restored.load_state_dict(weights, strict=False)
    actual, expected = validate(restored["classifier"], faces)["val_loss"], history[-1]["val_loss"]
    if not math.isclose(actual, expected, rel_tol=0.01, abs_tol=0.002):
        raise ValueError(
            f"The snapshot belongs to another run: its weights had a validation loss of "
            f"{expected:.3f}, and give {actual:.3f} in this model. Has the model's code changed?"
        )
