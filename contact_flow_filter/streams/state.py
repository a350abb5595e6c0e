"""The streams keep their state in records, so that one compiled call judges a whole message."""

from functools import cache
from typing import Any

import numpy as np

from contact_flow_filter.values import Array

Record = Any
"""One row of a structured array. Its fields are attributes, in kernels and outside."""


def record(**fields: Any) -> Array:
    """An array of one record, whose fields have the types, the shapes and the values of these."""
    values = {name: np.asarray(value) for name, value in fields.items()}
    kinds = [(name, value.dtype, () if value.dtype.names else value.shape) for name, value in values.items()]
    made = np.zeros(1, _dtype(*kinds))
    for name, value in values.items():
        made[name] = value
    return made


@cache
def _dtype(*kinds: Any) -> np.dtype[Any]:
    """One object for each layout: numba knows that at once, but compares an equal one field by field."""
    return np.dtype(list(kinds), align=True)


def fields_of(record: Array) -> Record:
    """A view for Python. A kernel takes the array itself, which is far quicker to pass."""
    return record.view(np.recarray)[0]
