"""Streaming the joint states and the base wrench out of a rosbag2."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rosbags.rosbag2 import Reader
from rosbags.typesys import Stores, get_typestore

from contact_flow_filter.errors import RecordingError
from contact_flow_filter.progress import Progress, no_progress

JOINT_STATE, WRENCH_STAMPED = "sensor_msgs/msg/JointState", "geometry_msgs/msg/WrenchStamped"


@dataclass(frozen=True)
class Bag:
    path: Path
    """The bag's folder, its metadata.yaml, or one .mcap or .db3 file."""
    joint_topic: str = "/joint_states"
    wrench_topic: str | None = "/base_wrench"
    """None leaves the wrench out."""
    start: float = 0.0
    end: float = math.inf
    """[s] from the bag's first message."""
    other_joint_topics: tuple[str, ...] = ()
    """Read if the bag has them: a preset names a gripper's topic, with or without a gripper."""

    def __post_init__(self) -> None:
        if not 0 <= self.start < self.end:
            raise RecordingError(
                f"--start ({self.start:g}) must be at least 0, and less than --end ({self.end:g})."
            )

    def messages(
        self, title: str = "Reading", progress: Progress = no_progress
    ) -> Iterator[tuple[bool, Any]]:
        """In the order recorded: whether it is a joint state, and the message."""
        deserialize = get_typestore(Stores.ROS2_JAZZY).deserialize_cdr
        with self._open() as reader:
            connections = self._connections(reader, self.joint_topic, JOINT_STATE, "--joint-topic.")
            others = {topic.lstrip("/") for topic in self.other_joint_topics} - {self.joint_topic.lstrip("/")}
            connections += [
                c for c in reader.connections if c.msgtype == JOINT_STATE and c.topic.lstrip("/") in others
            ]
            if self.wrench_topic is not None:
                remedy = "--wrench-topic, or pass -p use_base_wrench:=false if the arm has no base sensor."
                connections += self._connections(reader, self.wrench_topic, WRENCH_STAMPED, remedy)
            length = reader.duration / 1e9
            if self.start >= length:
                raise RecordingError(f"{self.path} is {length:.1f} s long. Give an earlier --start.")
            first, last = (
                reader.start_time + round(1e9 * min(t, length + 1)) for t in (self.start, self.end)
            )
            records = reader.messages(connections, first, last)
            for until in progress(range(first + 10**9, last + 10**9, 10**9), title):
                second = []  # decoding in one go keeps the decoder in the processor's caches
                for connection, time, data in records:
                    second.append((connection.msgtype == JOINT_STATE, deserialize(data, connection.msgtype)))
                    if time >= until:
                        break
                yield from second

    def _connections(self, reader: Reader, topic: str, kind: str, remedy: str) -> list[Any]:
        fitting = [connection for connection in reader.connections if connection.msgtype == kind]
        if found := [c for c in fitting if c.topic.lstrip("/") == topic.lstrip("/") and c.msgcount]:
            return found
        others = ", ".join(sorted({c.topic for c in fitting if c.msgcount})) or "none"
        raise RecordingError(
            f"{self.path} has no {kind} on {topic}. Topics of that type: {others}. Choose one with {remedy}"
        )

    @contextmanager
    def _open(self) -> Iterator[Reader]:
        path = self.path.parent if self.path.name == "metadata.yaml" else self.path
        if not path.exists():
            raise RecordingError(
                f"There is no bag at {path}. Give a rosbag2 folder, or its .mcap or .db3 file."
            )
        try:
            with Reader(path) as reader:
                yield reader
        except RecordingError:
            raise
        except Exception as error:  # each storage format and codec has errors of its own
            raise RecordingError(
                f"Cannot read the bag {path}: {str(error).rstrip('.')}. "
                "If its recording was cut off, mend it "
                "with 'mcap recover' or 'ros2 bag reindex'."
            ) from error
