"""Contacts and beliefs as standard messages."""

import array
import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pinocchio as pin

from contact_flow_filter.palette import COLOURS
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.values import Array, Belief, Contact, Fault

_COVARIANCE = ("cov_xx", "cov_xy", "cov_xz", "cov_yy", "cov_yz", "cov_zz")
_UPPER = np.triu_indices(3)
_VECTORS = ("x", "y", "z", "fx", "fy", "fz", "normal_x", "normal_y", "normal_z")
_FIELDS = (*_VECTORS, *_COVARIANCE, "probability", "id", "kind", "tx", "ty", "tz")
DETAILS = np.dtype([(name, "<u4" if name in ("id", "kind") else "<f4") for name in _FIELDS])
_KINDS = {"push": 0, "grasp": 1}
PARTICLES = np.dtype([("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("rgb", "<u4"), ("id", "<u4")])
_RGB = np.array([int(colour[1:], 16) for colour in COLOURS])


def set_vector(target: Any, values: Array) -> Any:
    target.x, target.y, target.z = values.tolist()
    return target


def set_wrench(target: Any, values: Array) -> None:
    force, torque = target.force, target.torque
    force.x, force.y, force.z, torque.x, torque.y, torque.z = values.tolist()


class ContactsMessage:
    """One message that is filled again and again, which costs half of making a new one."""

    def __init__(self, types: Any, frame: str) -> None:
        self._types = types
        self._message = types.MultiDOFJointState(header=types.Header(frame_id=frame))
        self.header = self._message.header

    def fill(self, sec: int, nanosec: int, contacts: Sequence[Contact]) -> Any:
        message = self._message
        self.header.stamp.sec, self.header.stamp.nanosec = sec, nanosec
        if len(message.transforms) != len(contacts):
            message.transforms = [self._types.Transform() for _ in contacts]
            message.wrench = [self._types.Wrench() for _ in contacts]
        message.joint_names[:] = [contact.link for contact in contacts]
        for contact, transform, wrench in zip(contacts, message.transforms, message.wrench, strict=True):
            set_vector(transform.translation, contact.position)
            set_vector(wrench.force, contact.force)
            set_vector(wrench.torque, contact.moment)
            rotation = transform.rotation
            rotation.x, rotation.y, rotation.w = _from_z_to(*contact.normal.tolist())
        return message


def _from_z_to(x: float, y: float, z: float) -> tuple[float, float, float]:
    """The x, y and w of the shortest rotation that takes the z axis to a unit vector."""
    length = math.hypot(y, x, 1 + z)
    return (-y / length, x / length, (1 + z) / length) if length > 1e-6 else (1.0, 0.0, 0.0)


def details(types: Any, header: Any, contacts: Sequence[Contact]) -> Any:
    rows = [
        (
            *np.concatenate([c.position, c.force, c.normal, c.covariance[_UPPER]]).tolist(),
            *(c.probability, c.id, _KINDS[c.kind], *c.moment.tolist()),
        )
        for c in contacts
    ]
    return _cloud(types, header, np.array(rows, DETAILS))


def payload(types: Any, stamp: Any, arm: Arm, load: pin.Inertia) -> Any:
    """An `InertiaStamped` in the last joint's child link, with the inertia about the centre of mass."""
    link = next(link for link, (body, _) in arm.links.items() if body >= arm.joint_count)
    message = types.InertiaStamped(header=types.Header(stamp=stamp, frame_id=link))
    inertia = message.inertia
    inertia.m = load.mass
    inertia.ixx, inertia.ixy, inertia.ixz, inertia.iyy, inertia.iyz, inertia.izz = load.inertia[
        _UPPER
    ].tolist()
    set_vector(inertia.com, load.lever)
    return message


def particles(types: Any, header: Any, belief: Belief) -> Any:
    columns = [*belief.positions.T, _RGB[belief.ids % len(_RGB)], belief.ids]
    return _cloud(types, header, np.rec.fromarrays(columns, dtype=PARTICLES).view(PARTICLES), PARTICLES)


def _cloud(types: Any, header: Any, points: Array, dtype: np.dtype[Any] = DETAILS) -> Any:
    return types.PointCloud2(
        header=header,
        height=1,
        width=len(points),
        fields=_fields(types.PointField, dtype),
        point_step=dtype.itemsize,
        row_step=points.nbytes,
        data=array.array("B", points.tobytes()),
        is_dense=True,
    )


@cache
def _fields(field: Any, dtype: np.dtype[Any]) -> list[Any]:
    kinds = {"f": field.FLOAT32, "u": field.UINT32}
    return [
        field(name=name, offset=4 * i, count=1, datatype=kinds[dtype[name].kind])
        for i, name in enumerate(dtype.names or ())
    ]


def status(
    types: Any, name: str, fault: Fault | None, caution: str = "", figures: dict[str, str] | None = None
) -> Any:
    """A `DiagnosticStatus`. `caution` is what is amiss although the estimator works."""
    levels, values = types.DiagnosticStatus, (figures or {}) | ({"fault": fault.name} if fault else {})
    return types.DiagnosticStatus(
        name=name,
        hardware_id="contact_flow_filter",
        level=levels.ERROR if fault and not fault.passing else levels.WARN if fault or caution else levels.OK,
        message=fault.message if fault else caution or "OK",
        values=[types.KeyValue(key=key, value=value) for key, value in values.items()],
    )
