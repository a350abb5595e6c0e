"""The one way in which kernels are compiled, and three-vector algebra for them.

Vectors are tuples here, which live in registers; arrays would be allocated.
"""

import math
from collections.abc import Callable
from typing import Any, cast

import numba

from contact_flow_filter.kernel_cache import KernelCache
from contact_flow_filter.values import Array

Vector = tuple[float, float, float]

# Everything of fastmath but the assumption that no value is NaN or infinite.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
}


def kernel[Function: Callable[..., Any]](function: Function, cache: bool = True, **options: bool) -> Function:
    """Compile on first call, keep the result on disk, and run without the GIL."""
    dispatcher = numba.njit(**_OPTIONS | options)(function)
    if cache:
        dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def inner_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that only kernels call, and that allocates nothing.

    It need not count references to its arrays, which is atomic and costs more than a small kernel's
    arithmetic. It is kept on disk as part of its callers.
    """
    return kernel(function, _nrt=False, forceinline=True, no_cpython_wrapper=True, cache=False)


@inner_kernel
def vector(values: Array, start: int = 0) -> Vector:
    return float(values[start]), float(values[start + 1]), float(values[start + 2])


@inner_kernel
def store(values: Array, start: int, a: Vector) -> None:
    values[start], values[start + 1], values[start + 2] = a


@inner_kernel
def add(a: Vector, b: Vector, times: float = 1.0) -> Vector:
    return a[0] + times * b[0], a[1] + times * b[1], a[2] + times * b[2]


@inner_kernel
def subtract(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inner_kernel
def scale(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inner_kernel
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inner_kernel
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inner_kernel
def norm(a: Vector) -> float:
    return math.sqrt(dot(a, a))


@inner_kernel
def squared_distance(a: Vector, b: Vector) -> float:
    offset = subtract(a, b)
    return dot(offset, offset)


@kernel
def tangents(normal: Vector) -> tuple[Vector, Vector]:
    """Two unit vectors that complete a right-handed frame whose z is the unit `normal`."""
    first = cross((1.0, 0.0, 0.0) if abs(normal[0]) < 0.7 else (0.0, 1.0, 0.0), normal)
    first = scale(first, 1.0 / norm(first))
    return first, cross(normal, first)


@inner_kernel
def rotate(pose: Array, a: Vector) -> Vector:
    return dot(vector(pose[0]), a), dot(vector(pose[1]), a), dot(vector(pose[2]), a)


@inner_kernel
def unrotate(pose: Array, a: Vector) -> Vector:
    return add(add(scale(vector(pose[0]), a[0]), vector(pose[1]), a[1]), vector(pose[2]), a[2])


@inner_kernel
def origin(pose: Array) -> Vector:
    return pose[0, 3], pose[1, 3], pose[2, 3]


@inner_kernel
def to_root(pose: Array, point: Vector) -> Vector:
    return add(rotate(pose, point), origin(pose))


@inner_kernel
def to_body(pose: Array, point: Vector) -> Vector:
    return unrotate(pose, subtract(point, origin(pose)))


@inner_kernel
def cholesky(matrix: Array, size: int) -> None:
    """Factor the lower triangle of the leading block in place. The diagonal gets the reciprocals."""
    for i in range(size):
        for j in range(i + 1):
            total = matrix[i, j]
            for k in range(j):
                total -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = total * matrix[j, j] if j < i else 1.0 / math.sqrt(max(total, 1e-30))


@inner_kernel
def whiten(factor: Array, values: Array, size: int) -> float:
    """Divide `values` by a `cholesky` factor in place, and return their squared length."""
    length = 0.0
    for i in range(size):
        total = values[i]
        for k in range(i):
            total -= factor[i, k] * values[k]
        values[i] = total * factor[i, i]
        length += values[i] ** 2
    return length


@inner_kernel
def solve(matrix: Array, values: Array, size: int) -> float:
    """Solve a positive-definite system in place, and return the solution's product with `values`."""
    cholesky(matrix, size)
    product = whiten(matrix, values, size)
    for i in range(size - 1, -1, -1):
        values[i] *= matrix[i, i]
        for k in range(i):
            values[k] -= matrix[i, k] * values[i]
    return product
