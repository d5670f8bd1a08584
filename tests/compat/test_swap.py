"""Import paths that programs use, and that PyTorch's manual does not list."""

import sys

from tests import processes


def test_names_are_found_in_the_files_where_pytorch_keeps_them():
    code = """
import minigrad as mg
from minigrad.compat.swap import swap
swap()
import torch
assert torch.functional.F.relu is mg.nn.functional.relu
assert torch.distributions.normal.Normal is mg.distributions.Normal
from torch.functional import F, Tensor
from torch.distributions.normal import Normal
assert (F.softmax, Tensor, Normal) == (mg.nn.functional.softmax, mg.Tensor, mg.distributions.Normal)
"""
    processes.run([sys.executable, "-c", code], check=True)
