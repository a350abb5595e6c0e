"""The private topics from the observer to the estimator.

One message carries a whole observation: the estimator has nothing to match up, and a lost message spoils no
other. While nothing touches the arm, it is only the head.
"""

import array

import numpy as np
from std_msgs.msg import Float64MultiArray

from contact_flow_filter.errors import ContactFlowError
from contact_flow_filter.values import Array, Noise, Observation

OBSERVATION_TOPIC = "contacts/_observation"
FAULT_TOPIC = "contacts/_fault"
_VERSION = 2
_HEAD = 6  # version, joints, channels, the stamp's seconds and nanoseconds, time


def pack(observation: Observation, sec: int, nanosec: int, message: Float64MultiArray) -> None:
    sizes = len(observation.position), len(observation.residual)
    data = array.array("d", (_VERSION, *sizes, sec, nanosec, observation.time))
    if observation.touched:
        noise = observation.noise
        data.append(noise.correlation_time)
        for values in (
            observation.position,
            observation.lagged_position,
            observation.residual,
            noise.sensor,
            noise.model,
        ):
            data.frombytes(values.tobytes())
    message.data = data


def unpack(
    message: Float64MultiArray, joints: int, channels: int
) -> tuple[int, int, float, Observation | None]:
    """The stamp's seconds and nanoseconds, the time, and the observation if the arm is touched."""
    if tuple(message.data[:3]) != (_VERSION, joints, channels):
        raise ContactFlowError(
            "The observer has another URDF or other sensors, or is of another release. "
            "Give both nodes the same parameters."
        )
    sec, nanosec, time = message.data[3:_HEAD]
    if len(message.data) == _HEAD:
        return int(sec), int(nanosec), time, None
    values = np.frombuffer(message.data)[_HEAD + 1 :]
    sensor, model = values[2 * joints + channels :].reshape(2, channels, channels)
    position, lagged, residual = (
        values[:joints],
        values[joints : 2 * joints],
        values[2 * joints : 2 * joints + channels],
    )
    noise = Noise(sensor, model, message.data[_HEAD])
    return int(sec), int(nanosec), time, Observation(time, position, lagged, residual, noise, True)


def attach_pose(pose: Array | None, message: Float64MultiArray) -> None:
    """After `pack`: the pose of the arm's mount, if it has one. The data offset says where it starts."""
    message.layout.data_offset = 0 if pose is None else len(message.data)
    if pose is not None:
        message.data.frombytes(pose.tobytes())


def detach_pose(message: Float64MultiArray) -> Array | None:
    """Before `unpack`."""
    if not (start := message.layout.data_offset):
        return None
    pose = np.reshape(message.data[start:], (4, 4))
    del message.data[start:]
    return pose
