"""Save a model with its settings and metadata, and load one by name or path."""

import pkgutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from ferlib.files import ASSETS
from ferlib.metadata import ModelMetadata, get_metadata, set_metadata
from ferlib.models.baselines import Baseline
from ferlib.models.densenet import DenseNet
from ferlib.models.gan import GENERATORS, Generator
from ferlib.models.lwcnn import LWCNN
from ferlib.models.pretrained import TimmClassifier
from ferlib.models.storage import read_tensors, write_tensors
from ferlib.models.tiny import TinyNet

CLASSIFIERS = (DenseNet, LWCNN, TinyNet, Baseline, TimmClassifier)
ARCHITECTURES: dict[str, type[nn.Module]] = {
    **{model_class.architecture: model_class for model_class in CLASSIFIERS},
    **GENERATORS,
}
CUSTOM = "custom"  # the stored architecture of any other module, which needs a factory to load
SHIPPED = (
    "multiview",
    "dsc-densenet",
    "dsc-densenet-small",
    "lwcnn",
    "tiny",
    "frontal",
    "ld-gan",
    "ld-gan-warp",
)
WEIGHTS_FILE = "weights.safetensors"  # the file's name in a run directory

type Factory = str | Callable[..., nn.Module]


def get_architecture(model: nn.Module) -> str:
    """The key in `ARCHITECTURES` that rebuilds `model` from its settings, or else `CUSTOM`."""
    for name, model_class in ARCHITECTURES.items():
        if type(model) is model_class:
            with torch.device("meta"):
                is_unmodified = repr(model) == repr(model_class(**vars(model)["settings"]))
            return name if is_unmodified else CUSTOM
    return CUSTOM


def build_model(factory: Factory, num_classes: int) -> nn.Module:
    """Call `factory(num_classes=num_classes)`. A string "package.module:function" is imported."""
    function = _import_factory(factory) if isinstance(factory, str) else factory
    try:
        model = function(num_classes=num_classes)
    except TypeError as error:
        raise ValueError(f"Calling {factory} with num_classes failed: {error}") from error
    if not isinstance(model, nn.Module):
        raise ValueError(f"{factory} must return a torch.nn.Module, got {type(model).__name__}.")
    if isinstance(factory, str):
        get_metadata(model).factory = factory
    return model


def _import_factory(name: str) -> Callable[..., nn.Module]:
    if "" not in sys.path:
        sys.path.append("")  # the working directory, which a console script's path omits
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"Cannot import {name!r} as package.module:function: {error}") from error


def save_model(model: nn.Module, path: str | Path, *, half: bool = False) -> None:
    """Save any module. `half` stores float16, which halves the file and loads as float32."""
    architecture = get_architecture(model)
    header = {
        "architecture": architecture,
        "settings": {} if architecture == CUSTOM else model.settings,
        "metadata": asdict(get_metadata(model)),
    }
    tensors = model.state_dict()
    if half:
        tensors = {name: _to_half(tensor) for name, tensor in tensors.items()}
    write_tensors(Path(path), "weights", tensors, header)


def _to_half(tensor: Tensor) -> Tensor:
    """float16 overflows above 65,504, which a batch normalisation's variance can exceed."""
    is_representable = tensor.is_floating_point() and tensor.half().isfinite().all()
    return tensor.half() if is_representable else tensor


def load_model(name_or_path: str | Path, factory: Factory | None = None) -> nn.Module:
    """A model in eval mode, from a shipped name, a weights file or a run directory.

    A network that ferlib does not define needs `factory`: a module to load the weights into, or
    an argument for `build_model`. Code that the file names is never imported.
    """
    is_shipped = name_or_path in SHIPPED
    path = ASSETS / f"{name_or_path}.safetensors" if is_shipped else Path(name_or_path).expanduser()
    if path.is_dir():
        path /= WEIGHTS_FILE
    if not path.is_file():
        raise FileNotFoundError(f"No file {path}. The shipped models are: {', '.join(SHIPPED)}.")
    tensors, header = read_tensors(path, "weights")
    for name, tensor in tensors.items():
        if tensor.isnan().any():
            raise ValueError(f"{path} is damaged: its tensor {name} contains NaN.")
    try:
        metadata = ModelMetadata.from_dict(header["metadata"])
        with torch.random.fork_rng(devices=[]):  # leaves the caller's random state unchanged
            model = _build_stored_model(path, header, metadata, factory)
        is_meta = any(parameter.is_meta for parameter in model.parameters())
        model.load_state_dict(tensors, assign=is_meta)
    except (KeyError, TypeError, RuntimeError) as error:
        model_name = "the model that it names" if factory is None else "the factory's model"
        raise ValueError(f"The weights in {path} do not fit {model_name}.") from error
    set_metadata(model, metadata)
    if factory is None:  # the channels-last memory format is nearly twice as fast on a CPU
        model.to(torch.float32, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return model.eval()


def _build_stored_model(
    path: Path, header: dict, metadata: ModelMetadata, factory: Factory | None
) -> nn.Module:
    if isinstance(factory, nn.Module):
        return factory
    if factory is not None:
        return build_model(factory, len(metadata.class_names))
    if header["architecture"] == CUSTOM:
        example = metadata.factory or "package.module:function"
        raise ValueError(
            f"{path} holds a custom network, whose code is imported only if you name it. "
            f"Pass factory={example!r} to load_model, or --factory on the command line."
        )
    model_class = ARCHITECTURES[header["architecture"]]
    if model_class is TimmClassifier:  # some timm models compute buffers that are not stored
        return model_class(**header["settings"] | {"pretrained": False})
    with torch.device("meta"):  # allocates no memory
        return model_class(**header["settings"])


def load_classifier(source: str | Path | nn.Module, factory: Factory | None = None) -> nn.Module:
    """`load_model(source, factory)`, or the module `source`. A generator is refused."""
    model = source if isinstance(source, nn.Module) else load_model(source, factory)
    if isinstance(model, Generator):
        raise ValueError(f"This is a frontaliser ({model.architecture}), not a classifier.")
    return model


def load_frontaliser(source: str | Path | nn.Module) -> Generator:
    """`load_model(source)`, or the module `source`. Anything but a generator is refused."""
    model = source if isinstance(source, nn.Module) else load_model(source)
    if not isinstance(model, Generator):
        raise ValueError(f"This is a {type(model).__name__}, not a frontaliser such as ld-gan.")
    return model


def replace_head(
    model: nn.Module, class_names: Sequence[str], factory: Factory | None = None
) -> nn.Module:
    """A copy of the classifier `model` with a newly initialised output layer for `class_names`."""
    if factory is None:
        if get_architecture(model) == CUSTOM:
            raise ValueError("Replacing the head of a custom network needs its factory.")
        factory = partial(type(model), **vars(model)["settings"])
    metadata, weights = get_metadata(model), model.state_dict()
    # The head consists of the tensors whose shape depends on num_classes.
    wider_weights = build_model(factory, len(metadata.class_names) + 1).state_dict()
    backbone = {key: x for key, x in weights.items() if x.shape == wider_weights[key].shape}
    new_model = build_model(factory, len(class_names))
    new_model.load_state_dict(backbone, strict=False)
    set_metadata(new_model, replace(metadata, class_names=tuple(class_names), temperature=1.0))
    return new_model
