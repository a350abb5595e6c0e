"""Simulated samples as ROS messages and as bags, for tests and benchmarks."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rosbags import rosbag1
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from contact_flow_filter.observer.messages import Heard
from contact_flow_filter.simulation.simulator import Sample
from contact_flow_filter.values import Array

_STORE = get_typestore(Stores.ROS2_JAZZY)


def as_messages(
    samples: Iterable[Sample], names: Sequence[str], epoch: int = 1000, with_effort: bool = True
) -> Iterator[Heard]:
    """As `Bag.messages` gives them. A wrench arrives after the joint state of the same stamp."""
    types = {name.rpartition("/")[2]: kind for name, kind in _STORE.types.items()}

    def wrench(header: Any, values: Array) -> Any:
        force, torque = (types["Vector3"](*part) for part in values.reshape(2, 3).tolist())
        return types["WrenchStamped"](header, types["Wrench"](force, torque))

    for sample in samples:
        header = types["Header"](types["Time"](*divmod(epoch * 10**9 + round(sample.time * 1e9), 10**9)), "")
        velocity = np.zeros(0) if sample.velocity is None else sample.velocity
        if sample.fingers:
            positions, nothing = np.array([*sample.fingers.values()]), np.zeros(0)
            yield (
                "joint_states",
                types["JointState"](header, list(sample.fingers), positions, nothing, nothing),
            )
        effort = sample.effort if with_effort else np.zeros(0)
        yield "joint_states", types["JointState"](header, list(names), sample.position, velocity, effort)
        if sample.wrench is not None:
            yield "base_wrench", wrench(header, sample.wrench)
        if sample.wrist is not None:
            yield "wrist_wrench", wrench(header, sample.wrist)


def write_bag(
    path: Path, messages: Iterable[Heard], storage: str = "mcap", compression: str = "none"
) -> None:
    """On the default topics."""
    write_topics(path, on_topics(messages), storage, compression)


def on_topics(messages: Iterable[Heard], namespace: str = "") -> Iterator[tuple[str, int, Any]]:
    """Each message's topic, its time of arrival [ns], and the message."""
    for topic, message in messages:
        stamp, delay = message.header.stamp, 1000 * (topic != "joint_states")
        yield f"{namespace}/{topic}", stamp.sec * 10**9 + stamp.nanosec + delay, message


def as_string(text: str) -> Any:
    return _STORE.types["std_msgs/msg/String"](text)


def write_topics(
    path: Path, records: Iterable[tuple[str, int, Any]], storage: str = "mcap", compression: str = "none"
) -> None:
    """As "mcap" or "sqlite3", compressed by "file", "message" or "storage"; or "ros1", by "bz2" or "lz4"."""
    writer: Any
    if storage == "ros1":
        writer, store = rosbag1.Writer(path), get_typestore(Stores.ROS1_NOETIC)
        if compression != "none":
            writer.set_compression(writer.CompressionFormat[compression.upper()])
    else:
        writer, store = Writer(path, version=9, storage_plugin=StoragePlugin[storage.upper()]), _STORE
        writer.set_compression(CompressionMode[compression.upper()], CompressionFormat.ZSTD)
    with writer:
        connections = {}
        for topic, arrival, message in records:
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            data = _STORE.serialize_cdr(message, kind)
            writer.write(
                connections[topic], arrival, data if store is _STORE else _STORE.cdr_to_ros1(data, kind)
            )
