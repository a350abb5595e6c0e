"""Contacts and beliefs as standard messages."""

import array
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from geometry_msgs.msg import Transform, Wrench
from sensor_msgs.msg import MultiDOFJointState, PointCloud2, PointField
from std_msgs.msg import Header

from contact_flow_filter.palette import COLOURS
from contact_flow_filter.values import Array, Belief, Contact

_COVARIANCE = ("cov_xx", "cov_xy", "cov_xz", "cov_yy", "cov_yz", "cov_zz")
_UPPER = np.triu_indices(3)
_VECTORS = ("x", "y", "z", "fx", "fy", "fz", "normal_x", "normal_y", "normal_z")
DETAILS = np.dtype([(name, "<f4") for name in (*_VECTORS, *_COVARIANCE, "probability")] + [("id", "<u4")])
PARTICLES = np.dtype([("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("rgb", "<u4"), ("id", "<u4")])
_RGB = np.array([int(colour[1:], 16) for colour in COLOURS])
_FIELDS = {
    dtype: [
        PointField(
            name=name,
            offset=4 * i,
            count=1,
            datatype=PointField.UINT32 if name == "id" else PointField.FLOAT32,
        )
        for i, name in enumerate(dtype.names or ())
    ]
    for dtype in (DETAILS, PARTICLES)
}


def set_vector(target: Any, values: Array) -> Any:
    target.x, target.y, target.z = values.tolist()
    return target


class ContactsMessage:
    """One message that is filled again and again, which costs half of making a new one."""

    def __init__(self, frame: str) -> None:
        self._message = MultiDOFJointState(header=Header(frame_id=frame))
        self.header = self._message.header

    def fill(self, sec: int, nanosec: int, contacts: Sequence[Contact]) -> MultiDOFJointState:
        message = self._message
        self.header.stamp.sec, self.header.stamp.nanosec = sec, nanosec
        if len(message.transforms) != len(contacts):
            message.transforms, message.wrench = [Transform() for _ in contacts], [Wrench() for _ in contacts]
        message.joint_names[:] = [contact.link for contact in contacts]
        for contact, transform, wrench in zip(contacts, message.transforms, message.wrench, strict=True):
            set_vector(transform.translation, contact.position)
            set_vector(wrench.force, contact.force)
            rotation = transform.rotation
            rotation.x, rotation.y, rotation.w = _from_z_to(*contact.normal.tolist())
        return message


def _from_z_to(x: float, y: float, z: float) -> tuple[float, float, float]:
    """The x, y and w of the shortest rotation that takes the z axis to a unit vector."""
    length = math.hypot(y, x, 1 + z)
    return (-y / length, x / length, (1 + z) / length) if length > 1e-6 else (1.0, 0.0, 0.0)


def details(header: Header, contacts: Sequence[Contact]) -> PointCloud2:
    rows = [
        (*np.concatenate([c.position, c.force, c.normal, c.covariance[_UPPER]]).tolist(), c.probability, c.id)
        for c in contacts
    ]
    return _cloud(header, np.array(rows, DETAILS))


def particles(header: Header, belief: Belief) -> PointCloud2:
    columns = [*belief.positions.T, _RGB[belief.ids % len(_RGB)], belief.ids]
    return _cloud(header, np.rec.fromarrays(columns, dtype=PARTICLES).view(PARTICLES), PARTICLES)


def _cloud(header: Header, points: Array, dtype: np.dtype[Any] = DETAILS) -> PointCloud2:
    return PointCloud2(
        header=header,
        height=1,
        width=len(points),
        fields=_FIELDS[dtype],
        point_step=dtype.itemsize,
        row_step=points.nbytes,
        data=array.array("B", points.tobytes()),
        is_dense=True,
    )
