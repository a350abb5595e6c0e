"""The streams keep their state in records, so that one compiled call judges a whole message."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from contact_flow_filter.values import Array

Record = Any
"""One row of a structured array. Its fields are attributes, in kernels and outside."""


def record(**fields: Any) -> Array:
    """An array of one record, whose fields have the types, the shapes and the values of these."""
    values = {name: np.asarray(value) for name, value in fields.items()}
    kinds = [(name, value.dtype, () if value.dtype.names else value.shape) for name, value in values.items()]
    made = np.zeros(1, np.dtype(kinds, align=True))
    for name, value in values.items():
        made[name] = value
    return made


def rows_of(records: Array) -> Sequence[Record]:
    """Views, through which Python can read and write the fields."""
    return list(records.view(np.recarray))
