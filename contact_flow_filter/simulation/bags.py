"""Simulated samples as ROS messages and as bags, for tests and benchmarks."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from contact_flow_filter.simulation.simulator import Sample

_STORE = get_typestore(Stores.ROS2_JAZZY)


def as_messages(
    samples: Iterable[Sample], names: Sequence[str], epoch: int = 1000
) -> Iterator[tuple[bool, Any]]:
    """As `Bag.messages` gives them. A wrench arrives after the joint state of the same stamp."""
    types = {name.rpartition("/")[2]: kind for name, kind in _STORE.types.items()}
    for sample in samples:
        header = types["Header"](types["Time"](*divmod(epoch * 10**9 + round(sample.time * 1e9), 10**9)), "")
        yield True, types["JointState"](header, list(names), sample.position, sample.velocity, sample.effort)
        if sample.wrench is not None:
            force, torque = (types["Vector3"](*part) for part in sample.wrench.reshape(2, 3).tolist())
            yield False, types["WrenchStamped"](header, types["Wrench"](force, torque))


def write_bag(path: Path, messages: Iterable[tuple[bool, Any]], storage: str = "mcap") -> None:
    with Writer(path, version=9, storage_plugin=StoragePlugin[storage.upper()]) as writer:
        connections = {}
        for is_joint_state, message in messages:
            if is_joint_state not in connections:
                topic = "/joint_states" if is_joint_state else "/base_wrench"
                connections[is_joint_state] = writer.add_connection(
                    topic, message.__msgtype__, typestore=_STORE
                )
            arrival = (
                message.header.stamp.sec * 10**9 + message.header.stamp.nanosec + 1000 * (not is_joint_state)
            )
            writer.write(
                connections[is_joint_state], arrival, _STORE.serialize_cdr(message, message.__msgtype__)
            )
