"""The flags of `torch.backends`. They choose GPU kernels, so they can be set and change nothing."""

from types import SimpleNamespace

from minigrad.compat.cuda import is_available

__all__ = ["cuda", "cudnn", "mps"]

cudnn = SimpleNamespace(is_available=is_available, enabled=True, benchmark=False, deterministic=False)
cuda = SimpleNamespace(is_built=is_available, matmul=SimpleNamespace(allow_tf32=False))
mps = SimpleNamespace(is_available=is_available, is_built=is_available)
