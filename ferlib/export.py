"""Write a classifier, its preprocessing and the face detector as one ONNX file."""

import copy
import json
from base64 import b64encode
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper
from onnx.numpy_helper import from_array, to_array
from torch import nn

from ferlib.batches import to_batch
from ferlib.faces.detect import load_detector
from ferlib.files import write_atomically
from ferlib.metadata import get_metadata
from ferlib.models.inference import predict_probabilities
from ferlib.models.serialization import load_classifier
from ferlib.onnx.convert import OPSET, GraphBuilder
from ferlib.onnx.rewrite import split_dense_layers
from ferlib.onnx.runtime import FORMAT, OnnxClassifier, check_probabilities, get_crop_shape, is_onnx

TOLERANCE = 1e-4  # of a probability, between ONNX Runtime and torch


def export_onnx(
    model: str | Path | nn.Module,
    path: str | Path,
    *,
    factory: str | Callable | None = None,
    detector: bool = True,
    mirror: bool = True,
    int8: bool = False,
) -> Path:
    """Write a classifier (a module, a shipped name or a weights file) to a new .onnx file.

    `detector` embeds the face detector. `mirror` averages each face with its mirror image, as
    `Recognizer` does. `int8` stores 8-bit weights, which makes the file smaller but no faster.
    """
    path = Path(path).expanduser()
    if not is_onnx(path):
        raise ValueError(f"The file's name must end in .onnx, got {path}")
    if path.exists():
        raise FileExistsError(f"{path} already exists: remove it or choose another path")
    model = load_classifier(model, factory=factory)
    exported = onnx.load_from_string(to_onnx(model, mirror=mirror, int8=int8))
    if detector:
        graphs = {name: b64encode(graph).decode() for name, graph in load_detector().graphs.items()}
        exported.metadata_props.add(key="detector", value=json.dumps(graphs))
    with write_atomically(path) as temporary:
        temporary.write_bytes(exported.SerializeToString())
    return path


def to_onnx(
    model: nn.Module, *, mirror: bool = True, int8: bool = False, direct_only: bool = False
) -> bytes:
    """Serialise the classifier alone, after comparing its probabilities with torch's.

    With `direct_only`, raise NotImplementedError instead of using the slow `torch.onnx.export`.
    """
    # A conversion records one batch, so the comparison uses other crops and another batch size.
    size, _, *channels = get_crop_shape(model)
    noise = np.random.default_rng(0).integers(0, 256, (5, 12, 12, *channels), np.uint8)
    indices = np.arange(size) * 12 // size
    example, test_crops = np.split(noise[:, indices][:, :, indices], [2])
    model = copy.deepcopy(model).to("cpu", torch.float32).eval()
    expected = check_probabilities(predict_probabilities(model, test_crops, mirror=mirror), model)
    _reorder_transitions(model)
    for convert in [GraphBuilder.record_module, GraphBuilder.export_module][: 2 - direct_only]:
        try:
            exported = _build_pipeline(model, convert, example, mirror, int8)
            actual = OnnxClassifier(exported.SerializeToString())(test_crops)
            if (difference := np.abs(actual - expected).max()) > TOLERANCE:
                raise ValueError(f"its probabilities would differ from torch's by {difference:.2g}")
        except Exception as error:  # a user's module can raise anything
            cause = error.__cause__ or error
            continue
        if int8:
            _quantize_weights(exported.graph)
        return exported.SerializeToString()
    message = f"This {type(model).__name__} cannot be exported: {cause}".partition("\n")[0]
    raise (NotImplementedError if direct_only else ValueError)(message) from cause


def _build_pipeline(
    model: nn.Module, convert: Callable, example: np.ndarray, mirror: bool, int8: bool
) -> onnx.ModelProto:
    """The graph of `predict_probabilities`: uint8 `crops` in, `probabilities` out."""
    metadata, builder = get_metadata(model), GraphBuilder()
    add, graph, class_count = builder.add_node, builder.graph, len(metadata.class_names)
    x = add("Reshape", "crops", [-1, *example.shape[1:3], metadata.in_channels])
    x = add("Cast", add("Transpose", x, perm=[0, 3, 1, 2]), to=TensorProto.FLOAT)
    x = add("Div", x, np.float32(255))
    if mirror:
        x = add("Concat", x, add("Slice", x, [-1], [-(2**62)], [3], [-1]), axis=0)
    logits = convert(builder, model, to_batch(example), x)
    x = add("Softmax", add("Div", logits, np.float32(metadata.temperature)))
    add("ReduceMean", add("Reshape", x, [1 + mirror, -1, class_count]), [0], keepdims=0)
    if convert is GraphBuilder.record_module and not int8:  # it adds nodes, and int8 is for size
        split_dense_layers(builder)
    graph.node[-1].output[0], describe = "probabilities", helper.make_tensor_value_info
    graph.input.append(describe("crops", TensorProto.UINT8, ["N", *example.shape[1:]]))
    graph.output.append(describe("probabilities", TensorProto.FLOAT, ["N", class_count]))

    exported = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=8
    )
    properties: dict = {"ferlib_format": FORMAT, "mirror": mirror, "int8": int8}
    properties |= {"expressions": metadata.class_names}
    helper.set_model_props(exported, {key: json.dumps(value) for key, value in properties.items()})
    exported.metadata_props.add(key="metadata", value=metadata.to_json())
    return exported


def _reorder_transitions(model: nn.Module) -> None:
    """A batch norm and a 1x1 convolution commute with average pooling, and cost less after it."""
    for module in list(model.modules()):
        if not isinstance(module, nn.Sequential) or type(module).forward != nn.Sequential.forward:
            continue
        match list(module):
            case [
                nn.BatchNorm2d() as norm,
                nn.Conv2d(kernel_size=(1, 1), stride=(1, 1), padding=(0, 0)) as conv,
                nn.AvgPool2d(padding=0) as pool,
            ]:
                module[0], module[1], module[2] = pool, norm, conv


def _quantize_weights(graph: onnx.GraphProto) -> None:
    """Store each filter as int8 times its own scale. A runtime multiplies once, on loading."""
    for stored in list(graph.initializer):
        name, weights = stored.name, to_array(stored)
        if weights.dtype != np.float32 or weights.ndim < 2 or weights[0].size < 9:
            continue
        largest = np.abs(weights).max(tuple(range(1, weights.ndim)), keepdims=True)
        scale = np.maximum(largest / 127, np.finfo(np.float32).tiny)
        stored.CopyFrom(from_array(np.rint(weights / scale).astype(np.int8), f"{name}.q"))
        graph.initializer.append(from_array(scale, f"{name}.s"))
        graph.node.insert(0, helper.make_node("Mul", [f"{name}.f", f"{name}.s"], [name]))
        cast = helper.make_node("Cast", [f"{name}.q"], [f"{name}.f"], to=TensorProto.FLOAT)
        graph.node.insert(0, cast)
