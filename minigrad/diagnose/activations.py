"""Checks of the activations."""

from minigrad.diagnose.logits import missing_log_softmax, probabilities_as_logits
from minigrad.diagnose.saturation import saturated

CHECKS = [saturated, probabilities_as_logits, missing_log_softmax]
