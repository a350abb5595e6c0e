"""The decoder gives what the libraries give, whatever came before."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from contact_flow_filter.messages.decoding import JOINT_STATE, WRENCH_STAMPED, Decoder
from contact_flow_filter.observer.messages import wrench_of

STORE = get_typestore(Stores.ROS2_JAZZY)
TEXTS = st.text("abä", max_size=9)
# Few counts, so that different layouts are often of one length.
LAYOUTS = st.tuples(
    TEXTS, st.lists(TEXTS, max_size=3), st.lists(st.sampled_from([0, 1, 3]), min_size=3, max_size=3)
)


def new(kind, *fields):
    return STORE.types[kind](*fields)


def header(rng, frame):
    stamp = new("builtin_interfaces/msg/Time", int(rng.integers(-(2**31), 2**31)), int(rng.integers(10**9)))
    return new("std_msgs/msg/Header", stamp, frame)


def joint_state(rng, frame, names, counts):
    return new(JOINT_STATE, header(rng, frame), names, *(rng.normal(size=count) for count in counts))


def wrench(rng, frame, *_):
    vectors = (new("geometry_msgs/msg/Vector3", *rng.normal(size=3)) for _ in range(2))
    return new(WRENCH_STAMPED, header(rng, frame), new("geometry_msgs/msg/Wrench", *vectors))


def fields(message):
    head = [message.header.stamp.sec, message.header.stamp.nanosec, message.header.frame_id]
    if hasattr(message, "wrench"):
        return [*head, *wrench_of(message)]
    return [*head, *map(list, (message.name, message.position, message.velocity, message.effort))]


def serialised(message, little_endian=True):
    return bytes(STORE.serialize_cdr(message, message.__msgtype__, little_endian=little_endian))


@pytest.mark.parametrize(("kind", "make"), [(JOINT_STATE, joint_state), (WRENCH_STAMPED, wrench)])
@settings(max_examples=60, deadline=None, derandomize=True)
@given(layouts=st.lists(LAYOUTS, min_size=1, max_size=4), little_endian=st.booleans())
def test_drivers_that_share_a_topic(kind, make, layouts, little_endian):
    rng, asked = np.random.default_rng(0), []
    decoder = Decoder(lambda data: asked.append(data) or STORE.deserialize_cdr(data, kind))
    swapped = [(frame, names, counts[::-1]) for frame, names, counts in layouts]
    sent = [make(rng, *layout) for layout in 3 * (layouts + swapped)]
    decoded = [decoder.decode(serialised(message, little_endian)) for message in sent]
    assert [*map(fields, decoded)] == [*map(fields, sent)]
    assert len(asked) <= 2 * len(layouts) or not little_endian


@settings(max_examples=60, deadline=None, derandomize=True)
@given(layout=LAYOUTS)
def test_what_ros_serialises(layout):
    serialization = pytest.importorskip("rclpy.serialization")
    from sensor_msgs.msg import JointState

    rng, library = (
        np.random.default_rng(0),
        partial(serialization.deserialize_message, message_type=JointState),
    )
    decoder = Decoder(library)
    for message in (joint_state(rng, *layout) for _ in range(3)):
        data = serialization.serialize_message(library(serialised(message)))
        assert fields(decoder.decode(data)) == fields(message)


def test_a_changed_byte_gives_the_result_or_the_error_of_the_library():
    library = partial(STORE.deserialize_cdr, typename=JOINT_STATE)
    data = serialised(joint_state(np.random.default_rng(0), "base", ["a", "bc"], [2, 0, 2]))

    def outcome(decode, changed):
        try:
            return fields(decode(changed))
        except SerdeError as error:
            return str(error)

    for at in range(len(data)):
        for changed in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            decoder = Decoder(library)
            decoder.decode(data)
            assert outcome(decoder.decode, changed) == outcome(library, changed)
