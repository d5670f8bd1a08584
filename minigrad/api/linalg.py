"""`linalg.norm`, which programs use to measure weights and gradients. minigrad has no more of `torch.linalg`."""

from minigrad.api import Dims, Tensor, axes_of, require_tensor

__all__ = ["norm"]


def norm(input: Tensor, ord: float | str | None = None, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The norm of order `ord` of vectors, or the Frobenius norm of matrices. By default, √Σx² over all elements."""
    axes = axes_of(dim, require_tensor(input).ndim)
    if len(axes) > 1 and ord not in (None, "fro"):
        raise ValueError(f"of matrix norms only 'fro' is supported, not {ord!r}: use np.linalg.norm(x.detach(), ord)")
    return input.norm(2 if ord is None else ord, dim, keepdim)
