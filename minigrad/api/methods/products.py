"""Products of matrices and vectors."""

# mypy: disable-error-code="misc, no-any-return"

from __future__ import annotations

from minigrad.api.operands import (
    Tensor,
    promoted,
    require_same_dtype,
    require_tensor,
    to_tensor,
)
from minigrad.engine import Array, ops, shape_error


class Products:
    __slots__ = ()

    def __rmatmul__(self: Tensor, other: Array) -> Tensor:
        """`array @ x`: the matrix product with a NumPy array on the left."""
        return matrix_product(other, self)

    def matmul(self: Tensor, other: Tensor | Array) -> Tensor:
        """`A @ B` by name: the matrix product Y = A B, from (..., n, k) and (..., k, m) to (..., n, m).

        Leading axes broadcast. A vector counts as a row on the left, and as a column on the right.

        Derivative: ∂L/∂A = ∂L/∂Y Bᵀ and ∂L/∂B = Aᵀ ∂L/∂Y.

        >>> W = mg.ones(2, 2, requires_grad=True)
        >>> mg.matmul(W, mg.tensor([3.0, 4.0])).sum().backward()  # or W.matmul(...)
        >>> W.grad.tolist()
        [[3.0, 4.0], [3.0, 4.0]]
        """
        return matrix_product(self, other)

    def mm(self: Tensor, mat2: Tensor) -> Tensor:
        """The product of two matrices, (n, k) by (k, m). Unlike `matmul`, it takes no other shapes."""
        return self._product("mm", 2, mat2)

    def bmm(self: Tensor, mat2: Tensor) -> Tensor:
        """The products of two batches of matrices, (batch, n, k) by (batch, k, m)."""
        return self._product("bmm", 3, mat2)

    def dot(self: Tensor, tensor: Tensor) -> Tensor:
        """The inner product Σ aᵢ bᵢ of two vectors."""
        return self._product("dot", 1, tensor)

    def addmm(self: Tensor, mat1: Tensor, mat2: Tensor) -> Tensor:
        """x + mat1 mat2: a bias and a product of matrices."""
        return self + require_tensor(mat1).mm(mat2)

    def baddbmm(self: Tensor, batch1: Tensor, batch2: Tensor) -> Tensor:
        """x + batch1 batch2: a bias and the products of two batches of matrices."""
        return self + require_tensor(batch1).bmm(batch2)

    def mv(self: Tensor, vec: Tensor) -> Tensor:
        """The product of a matrix (n, k) and a vector (k,)."""
        if (self.ndim, require_tensor(vec).ndim) != (2, 1):
            raise shape_error("mv", f"needs a matrix and a vector, not {self.shape} and {vec.shape}")
        return self @ vec

    def outer(self: Tensor, vec2: Tensor) -> Tensor:
        """The outer product of two vectors: result[i, j] = aᵢ bⱼ."""
        column = self.view(len(self), 1)
        row = require_tensor(vec2).view(len(vec2))
        return column * row

    def _product(self: Tensor, name: str, ndim: int, other: Tensor) -> Tensor:
        require_tensor(other)
        have_right_ndim = self.ndim == ndim and other.ndim == ndim
        have_same_batch = self.shape[:-2] == other.shape[:-2]
        if not have_right_ndim or not have_same_batch:
            raise shape_error(name, f"needs two {ndim}-d tensors of one batch size, not {self.shape} and {other.shape}")
        return self @ other

    def hadamard(self: Tensor, other: Tensor) -> Tensor:
        """The Hadamard (elementwise) product y = a ⊙ b, as of a gate and a state. Unlike `*`, it never broadcasts.

        Derivative: ∂L/∂a = ∂L/∂y ⊙ b and ∂L/∂b = ∂L/∂y ⊙ a.

        >>> a = mg.tensor([1.0, 2.0], requires_grad=True)
        >>> y = mg.hadamard(a, mg.tensor([3.0, 4.0]))  # or a.hadamard(...)
        >>> y.sum().backward()
        >>> y.tolist(), a.grad.tolist()
        ([3.0, 8.0], [3.0, 4.0])
        """
        if self.shape != other.shape:
            raise shape_error("hadamard", f"shapes {self.shape} and {other.shape} differ: use * to broadcast")
        return self * other


def matrix_product(a: Tensor | Array, b: Tensor | Array) -> Tensor:
    """`a @ b` in general: an operand may be a vector, or a NumPy array."""
    if not isinstance(a, Tensor) or not isinstance(b, Tensor):
        return matrix_product(*promoted(to_tensor(a), to_tensor(b)))
    if a._array.dtype is not b._array.dtype:
        require_same_dtype("matmul", a, b)
    if a._array.ndim >= 2 and b._array.ndim >= 2:
        return ops.matmul(a, b)
    return _product_with_vector(a, b)


def _product_with_vector(a: Tensor, b: Tensor) -> Tensor:
    """Beside a batch of matrices, a vector is a matrix of one row or one column."""
    a_ndim = a._array.ndim
    b_ndim = b._array.ndim
    if a_ndim == 0 or b_ndim == 0:
        raise shape_error("matmul", f"needs vectors or matrices, not {a.shape} and {b.shape}: use * for a number")
    if a_ndim <= 2 and b_ndim <= 2:
        return ops.matmul(a, b)
    if a_ndim == 1:
        product = ops.matmul(a[None], b)
        shape = (*b.shape[:-2], b.shape[-1])
    else:
        product = ops.matmul(a, b[:, None])
        shape = a.shape[:-1]
    return ops.reshape(product, shape)
