"""Products of very small matrices and vectors, in the form that each device does fastest.

A CPU multiplies matrices faster than it gathers or broadcasts along a short axis, in torch and in ONNX
Runtime. A GPU fuses elementwise work, while its matrix units would round the geometry to three digits.
"""

import torch
from torch import Tensor


def elementwise(values: Tensor) -> bool:
    return values.is_cuda


def product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`"""
    return (a[..., None] * b[..., None, :, :]).sum(dim=-2) if elementwise(a) else a @ b


def cross(a: Tensor, b: Tensor) -> Tensor:
    if elementwise(a):
        return torch.linalg.cross(*torch.broadcast_tensors(a, b))
    same, after = torch.eye(3), a.new_tensor([[0, 0, 1], [1, 0, 0], [0, 1, 0]])
    before = after.T
    terms = (a @ torch.cat([after, before], dim=1)) * (b @ torch.cat([before, after], dim=1))
    return terms @ torch.cat([same, -same])


def combined(weights: Tensor, vectors: Tensor) -> Tensor:
    """The weighted sum of three vectors that lie end to end along the last axis."""
    terms = thrice(weights) * vectors
    return (
        terms.unflatten(-1, (3, 3)).sum(dim=-2) if elementwise(terms) else terms @ torch.eye(3).repeat(3, 1)
    )


def dot(a: Tensor, b: Tensor) -> Tensor:
    """The last axis stays, with one entry."""
    return product(a * b, a.new_ones(3, 1))


def thrice(values: Tensor) -> Tensor:
    """Each entry of the last axis, three times in a row."""
    if elementwise(values):
        return values.repeat_interleave(3, dim=-1)
    return values @ torch.eye(values.shape[-1]).repeat_interleave(3, dim=1)
