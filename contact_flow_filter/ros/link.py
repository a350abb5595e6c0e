"""The way from the observer to the estimator: a call within one process, or two private topics."""

import array
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from rclpy.node import Node
from std_msgs.msg import Float64MultiArray, String

from contact_flow_filter.ros import qos
from contact_flow_filter.values import Array, Fault, Noise, Observation

OBSERVATION_TOPIC = "contacts/_observation"
FAULT_TOPIC = "contacts/_fault"
_VERSION = 3
_HEAD = 7  # version, joints, channels, knuckles, the stamp's seconds and nanoseconds, time

_NO_OBSERVER = Fault(
    "no_observer", "The observer's output is stale. Start observer_node in the same namespace."
)
_UNEXPLAINED = Fault("settling", "Waiting for the observer's next sample.")


class Reading(NamedTuple):
    """What the observer made of one joint state."""

    sec: int
    nanosec: int
    time: float
    """The stamp on the observer's clock [s]."""
    sizes: tuple[int, ...]
    """How many joints, channels and knuckles; empty if the observer is of another release."""
    observation: Observation | None
    """None while nothing touches the arm."""
    pose: Array | None
    """Of the arm's mount, if it has one."""
    fingers: Sequence[float] = ()
    """As `Fingers.angles`; only with an observation."""


class Link(ABC):
    """Each node opens its own end."""

    @abstractmethod
    def open_sender(self, node: Node) -> None: ...

    @abstractmethod
    def open_receiver(self, node: Node, receive: Callable[[Reading], None]) -> None: ...

    @abstractmethod
    def send_reading(self, reading: Reading) -> None: ...

    @abstractmethod
    def send_fault(self, fault: Fault | None) -> None: ...

    @abstractmethod
    def why_silent(self) -> Fault:
        """For a receiver that gets no readings."""

    def send(
        self, sec: int, nanosec: int, observation: Observation, pose: Array | None, fingers: Sequence[float]
    ) -> None:
        sizes = len(observation.position), len(observation.residual), len(fingers)
        touch = observation if observation.touched else None
        self.send_reading(
            Reading(sec, nanosec, observation.time, sizes, touch, pose, fingers if touch else ())
        )


class MemoryLink(Link):
    """The estimator runs inside the observer's callback, on the observer's own arrays."""

    def __init__(self) -> None:
        self._receive: Callable[[Reading], None] = lambda _: None
        self._fault: Fault | None = None

    def open_sender(self, node: Node) -> None:
        pass

    def open_receiver(self, node: Node, receive: Callable[[Reading], None]) -> None:
        self._receive = receive

    def send_reading(self, reading: Reading) -> None:
        self._receive(reading)

    def send_fault(self, fault: Fault | None) -> None:
        self._fault = fault

    def why_silent(self) -> Fault:
        return self._fault or _UNEXPLAINED  # the observer names the cause at its next look


class TopicLink(Link):
    """One message carries a whole reading: there is nothing to match up, and a lost one spoils no other."""

    def __init__(self) -> None:
        self._message = Float64MultiArray()
        self._fault: Fault | None = None

    def open_sender(self, node: Node) -> None:
        self._readings_out = node.create_publisher(Float64MultiArray, OBSERVATION_TOPIC, qos.INPUT)
        self._faults_out = node.create_publisher(String, FAULT_TOPIC, qos.LATCHED)

    def open_receiver(self, node: Node, receive: Callable[[Reading], None]) -> None:
        self._receiver = node
        node.create_subscription(
            Float64MultiArray, OBSERVATION_TOPIC, lambda message: receive(unpack(message)), qos.INPUT
        )
        node.create_subscription(String, FAULT_TOPIC, self._on_fault, qos.LATCHED)

    def send_reading(self, reading: Reading) -> None:
        pack(reading, self._message)
        self._readings_out.publish(self._message)

    def send_fault(self, fault: Fault | None) -> None:
        self._faults_out.publish(String(data=f"{fault.name} {fault.message}" if fault else ""))

    def why_silent(self) -> Fault:
        return self._fault if self._fault and self._receiver.count_publishers(FAULT_TOPIC) else _NO_OBSERVER

    def _on_fault(self, message: String) -> None:
        self._fault = Fault(*message.data.split(" ", 1)) if message.data else None


def pack(reading: Reading, message: Float64MultiArray) -> None:
    """The head; the fingers and the observation if there is one; then, at the data offset, the pose."""
    data = array.array("d", (_VERSION, *reading.sizes, reading.sec, reading.nanosec, reading.time))
    if observation := reading.observation:
        noise = observation.noise
        data.extend((*reading.fingers, noise.correlation_time))
        for values in (
            observation.position,
            observation.lagged_position,
            observation.residual,
            noise.sensor,
            noise.model,
            *(() if observation.load is None else (observation.load,)),
        ):
            data.frombytes(values.tobytes())
    message.layout.data_offset = 0 if reading.pose is None else len(data)
    if reading.pose is not None:
        data.frombytes(reading.pose.tobytes())
    message.data = data


def unpack(message: Float64MultiArray) -> Reading:
    data, pose = message.data, None
    if len(data) < _HEAD or data[0] != _VERSION:
        return Reading(0, 0, 0.0, (), None, None)
    if start := message.layout.data_offset:
        data, pose = data[:start], np.reshape(data[start:], (4, 4))
    (joints, channels, knuckles, sec, nanosec), time = map(int, data[1 : _HEAD - 1]), data[_HEAD - 1]
    observation, fingers = None, data[_HEAD : _HEAD + knuckles]
    if len(data) > _HEAD:
        values = np.frombuffer(data)[_HEAD + knuckles + 1 :]
        matrices = values[2 * joints + channels :]
        (sensor, model), load = (
            matrices[: 2 * channels**2].reshape(2, -1, channels),
            matrices[2 * channels**2 :],
        )
        position, lagged, residual = (
            values[:joints],
            values[joints : 2 * joints],
            values[2 * joints : 2 * joints + channels],
        )
        noise = Noise(sensor, model, data[_HEAD + knuckles])
        observation = Observation(time, position, lagged, residual, noise, True, load if len(load) else None)
    return Reading(sec, nanosec, time, (joints, channels, knuckles), observation, pose, list(fingers))
