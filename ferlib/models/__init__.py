"""The networks, their cost, inference and stored weights."""

from ferlib.batches import to_batch
from ferlib.models.attention import NonLocal, SqueezeExcite
from ferlib.models.baselines import BASELINES, Baseline
from ferlib.models.cost import LayerCost, count_costs, count_macs, count_parameters
from ferlib.models.densenet import DenseBlock, DenseLayer, DenseNet, Transition
from ferlib.models.inference import predict_probabilities
from ferlib.models.layers import ConvBNReLU, SeparableConv
from ferlib.models.lwcnn import LWCNN
from ferlib.models.pretrained import TimmClassifier
from ferlib.models.serialization import load_model, replace_head, save_model
from ferlib.models.tiny import TinyNet

__all__ = [
    "BASELINES",
    "LWCNN",
    "Baseline",
    "ConvBNReLU",
    "DenseBlock",
    "DenseLayer",
    "DenseNet",
    "LayerCost",
    "NonLocal",
    "SeparableConv",
    "SqueezeExcite",
    "TimmClassifier",
    "TinyNet",
    "Transition",
    "count_costs",
    "count_macs",
    "count_parameters",
    "load_model",
    "predict_probabilities",
    "replace_head",
    "save_model",
    "to_batch",
]
