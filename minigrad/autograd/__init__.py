"""Differentiation beyond `backward()`: chosen gradients, your own ops, and checks."""

from minigrad.autograd import functional
from minigrad.autograd.anomaly import detect_anomaly, set_detect_anomaly
from minigrad.autograd.checks import GradcheckError, gradcheck, gradgradcheck
from minigrad.autograd.function import Function
from minigrad.autograd.gradients import Variable, backward, grad

__all__ = [
    "Function", "GradcheckError", "Variable", "backward", "detect_anomaly", "functional", "grad", "gradcheck",
    "gradgradcheck", "set_detect_anomaly",
]  # fmt: skip
