"""Joint states and wrenches from their serialised form, live or in a bag.

A driver's messages differ only in their stamps and numbers. So a library decodes and checks the first of each
layout, and those that follow are read from the same places, in a fraction of the time.
"""

import struct
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from contact_flow_filter.values import WRENCH, Array

JOINT_STATE, WRENCH_STAMPED = "sensor_msgs/msg/JointState", "geometry_msgs/msg/WrenchStamped"
_LITTLE_ENDIAN_CDR = b"\0\1"
_ORIGIN = 4  # CDR aligns its fields from the end of a head this long
_STAMP, _COUNT, _WRENCH = struct.Struct("<4xiI"), struct.Struct("<I"), struct.Struct("<6d")
_LAYOUTS = 16  # kept at once: several drivers may share a topic


@dataclass(slots=True)
class _Time:
    sec: int
    nanosec: int


@dataclass(slots=True)
class _Header:
    stamp: _Time
    frame_id: str


@dataclass(slots=True)
class _JointState:
    header: _Header
    name: list[str]
    position: Array
    velocity: Array
    effort: Array


@dataclass(slots=True)
class _Vector3:
    x: float
    y: float
    z: float


@dataclass(slots=True)
class _Wrench:
    force: _Vector3
    torque: _Vector3


@dataclass(slots=True)
class _WrenchStamped:
    header: _Header
    wrench: _Wrench


class _Walk:
    """Through one message, noting where its texts and counts are. Padding may hold anything."""

    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, _STAMP.size
        self.pattern = f"<2s{_STAMP.size - 2}x"
        """For `struct`, to pick out all that two messages of one layout share."""

    def count(self) -> int:
        return int(_COUNT.unpack_from(self._data, self._step(4, 4, "s"))[0])

    def text(self) -> None:
        self._step(1, self.count(), "s")

    def numbers(self, count: int) -> slice:
        """Where they are, if all from the origin on is taken as float64."""
        first = (self._step(8, 8 * count, "x") - _ORIGIN) // 8 if count else 0
        return slice(first, first + count)

    def _step(self, alignment: int, size: int, code: str) -> int:
        padding = (_ORIGIN - self._at) % alignment
        self.pattern += f"{padding}x{size}{code}"
        self._at += padding + size
        return self._at - size


_Read = Callable[[bytes, _Header], Any]


class _Layout(NamedTuple):
    size: int
    pick: Callable[[bytes], tuple[bytes, ...]]
    shared: tuple[bytes, ...]
    frame_id: str
    read: _Read


class Decoder:
    """For one type, JointState or WrenchStamped. Its results have the attributes of the `library`'s."""

    def __init__(self, library: Callable[[bytes], Any]) -> None:
        self._library = library
        self._layouts: deque[_Layout] = deque(maxlen=_LAYOUTS)

    def decode(self, data: bytes) -> Any:
        for size, pick, shared, frame_id, read in self._layouts:
            if len(data) == size and pick(data) == shared:
                return read(data, _Header(_Time(*_STAMP.unpack_from(data)), frame_id))
        message = self._library(data)
        if data[:2] == _LITTLE_ENDIAN_CDR:
            walk = _Walk(data)
            walk.text()
            read = _wrench_reader(walk) if hasattr(message, "wrench") else _joint_reader(walk, message.name)
            pick = struct.Struct(walk.pattern).unpack_from
            self._layouts.appendleft(_Layout(len(data), pick, pick(data), message.header.frame_id, read))
        return message


def _joint_reader(walk: _Walk, names: list[str]) -> _Read:
    for _ in range(walk.count()):
        walk.text()
    position, velocity, effort = (walk.numbers(walk.count()) for _ in range(3))
    length = max(position.stop, velocity.stop, effort.stop)

    def read(data: bytes, header: _Header) -> _JointState:
        numbers = np.frombuffer(data[_ORIGIN:], "<f8", length)
        return _JointState(header, names, numbers[position], numbers[velocity], numbers[effort])

    return read


def _wrench_reader(walk: _Walk) -> _Read:
    start = _ORIGIN + 8 * walk.numbers(WRENCH).start

    def read(data: bytes, header: _Header) -> _WrenchStamped:
        fx, fy, fz, tx, ty, tz = _WRENCH.unpack_from(data, start)
        return _WrenchStamped(header, _Wrench(_Vector3(fx, fy, fz), _Vector3(tx, ty, tz)))

    return read
