"""Message classes that need no ROS, and like ROS's own give each field a default."""

import array
from collections.abc import Callable
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_typestore

STORE = get_typestore(Stores.ROS2_JAZZY)
_PACKAGES = ("builtin_interfaces", "diagnostic_msgs", "geometry_msgs", "sensor_msgs", "std_msgs", "tf2_msgs",
             "visualization_msgs")  # fmt: skip


@cache
def _stand_in(name: str) -> Any:
    base: Any = STORE.types[name]
    defaults = {field: _default(*about) for field, about in STORE.fielddefs[name][1]}
    if name == "geometry_msgs/msg/Quaternion":
        defaults["w"] = partial(float, 1)

    def construct(self: Any, **given: Any) -> None:
        for field, default in defaults.items():
            value = given[field] if field in given else default()
            setattr(self, field, np.asarray(value) if isinstance(value, array.array) else value)

    return type(base.__name__, (base,), {"__init__": construct})


def _default(kind: Nodetype, detail: Any) -> Callable[[], Any]:
    if kind == Nodetype.NAME:
        return lambda: _stand_in(detail)()
    if kind == Nodetype.BASE:
        return {"string": str, "bool": bool, "float32": float, "float64": float}.get(detail[0], int)
    (inner, element), length = detail
    if inner == Nodetype.NAME or element[0] == "string":
        return list
    return lambda: np.zeros(length if kind == Nodetype.ARRAY else 0, element[0])


TYPES = SimpleNamespace(
    **{name.rpartition("/")[2]: _stand_in(name) for name in STORE.types if name.startswith(_PACKAGES)}
)
