"""Modules: layers, cells, recurrent layers and losses."""

from minigrad.nn import functional, init, utils
from minigrad.nn.cells import GRUCell, LSTMCell, RNNCell
from minigrad.nn.containers import ModuleDict, ModuleList, ParameterDict, ParameterList, Sequential
from minigrad.nn.convolution_layers import Conv1d, Conv2d, ConvTranspose1d, ConvTranspose2d
from minigrad.nn.ctc import CTCLoss
from minigrad.nn.layers import GLU, SELU, BatchNorm2d, Dropout1d, Dropout2d, Mish, PReLU
from minigrad.nn.layers import BatchNorm1d, Dropout, Embedding, Flatten, Identity, LayerNorm, LazyLinear, Linear, Tanh
from minigrad.nn.layers import ELU, GELU, LeakyReLU, LogSigmoid, LogSoftmax, ReLU, SiLU, Sigmoid, Softmax, Softplus
from minigrad.nn.losses import BCELoss, BCEWithLogitsLoss, CrossEntropyLoss, NLLLoss
from minigrad.nn.losses import HuberLoss, L1Loss, MSELoss, SmoothL1Loss
from minigrad.nn.module import Module, Parameter
from minigrad.nn.pooling_layers import AdaptiveAvgPool1d, AdaptiveAvgPool2d, AdaptiveMaxPool1d, AdaptiveMaxPool2d
from minigrad.nn.pooling_layers import AvgPool1d, AvgPool2d, MaxPool1d, MaxPool2d
from minigrad.nn.recurrent import Recurrent
from minigrad.nn.rnn import GRU, LSTM, RNN, RNNBase

__all__ = [
    "ELU", "GELU", "GLU", "GRU", "LSTM", "RNN", "SELU", "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d", "AvgPool1d", "AvgPool2d", "BCELoss", "BCEWithLogitsLoss", "BatchNorm1d", "BatchNorm2d",
    "CTCLoss", "Conv1d", "Conv2d", "ConvTranspose1d", "ConvTranspose2d", "CrossEntropyLoss", "Dropout", "Dropout1d",
    "Dropout2d", "Embedding", "Flatten", "GRUCell", "HuberLoss", "Identity", "L1Loss", "LSTMCell", "LayerNorm",
    "LazyLinear", "LeakyReLU", "Linear", "LogSigmoid", "LogSoftmax", "MSELoss", "MaxPool1d", "MaxPool2d", "Mish",
    "Module", "ModuleDict", "ModuleList", "NLLLoss", "PReLU", "Parameter", "ParameterDict", "ParameterList", "RNNBase",
    "RNNCell", "ReLU", "Recurrent", "Sequential", "SiLU", "Sigmoid", "SmoothL1Loss", "Softmax", "Softplus", "Tanh",
    "functional", "init", "utils",
]  # fmt: skip
