"""Both nodes in one process, and the two links that can join them."""

import subprocess

import numpy as np
import pytest
from support import entry_point

from contact_flow_filter.values import Noise, Observation

pytest.importorskip("rclpy")

from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import JointState, MultiDOFJointState
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import Trigger

from contact_flow_filter.ros.link import MemoryLink, pack, unpack


def stamp_of(message):
    return message.header.stamp.sec, message.header.stamp.nanosec


def place_of(message):
    place = message.transforms[0].translation
    return np.array([place.x, place.y, place.z])


def test_one_process_serves_as_both_nodes(graph):
    found, truth = (graph.listen(MultiDOFJointState, topic) for topic in ("contacts", "true_contacts"))
    torques = graph.listen(JointState, "external_torque")
    graph.start("combined")
    for node in ("contact_observer", "contact_estimator"):
        graph.says(node, "Waiting for the URDF")
    graph.start("sim_arm", "-p", "scenario:=steady", "-p", "await_contacts:=true", "-p", "worn:=false")

    def pairs():
        true = {stamp_of(m): m for m in truth if len(m.joint_names) == 1}
        return [(m, true[stamp_of(m)]) for m in found if len(m.joint_names) == 1 and stamp_of(m) in true]

    graph.until(lambda: len(pairs()) > 200)
    assert np.median([np.linalg.norm(place_of(m) - place_of(t)) for m, t in pairs()]) < 0.01
    assert {stamp_of(m) for m in torques} & {stamp_of(m) for m in found}
    topics = [name for name, _ in graph.node.get_topic_names_and_types() if name.startswith(graph.namespace)]
    assert not [name for name in topics if "/_" in name]

    assert graph.call(Trigger, "contacts/zero", Trigger.Request()).success
    request = SetParameters.Request(parameters=[Parameter("payload.mass", value=0.01).to_parameter_msg()])
    for node, changeable in (("contact_observer", True), ("contact_estimator", False)):
        assert (
            graph.call(SetParameters, f"{node}/set_parameters", request).results[0].successful == changeable
        )

    graph.stop("sim_arm")
    for node in ("contact_observer", "contact_estimator"):
        assert graph.says(node, "joint states are stale").level == b"\x02"
    found.clear()
    driver = graph.node.create_publisher(JointState, "joint_states", 1)
    graph.until(driver.get_subscription_count)
    driver.publish(serialize_message(torques[-1])[:-20])  # cut off: it is dropped, and the nodes live on
    graph.spin(0.3)
    assert not found
    assert "Start observer_node" not in graph.log("combined")
    assert (graph.stop("combined"), "Traceback" in graph.log("combined")) == (0, False)


def test_two_namespaces_are_refused():
    line = [*entry_point("ros.main", "combined"), "--ros-args", "-r", "contact_observer:__ns:=/left"]
    done = subprocess.run(line, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "one namespace, but have / and /left" in done.stderr) == (1, True)


@pytest.mark.parametrize("touched", [False, True])
@pytest.mark.parametrize("mounted", [False, True])
@pytest.mark.parametrize(("joints", "channels", "knuckles"), [(7, 13, 2), (6, 6, 0)])
def test_the_topic_carries_what_memory_does(touched, mounted, joints, channels, knuckles):
    draw, link, readings = np.random.default_rng(0).random, MemoryLink(), []
    noise = Noise(draw((channels, channels)), draw((channels, channels)), 0.02)
    observation = Observation(draw(), draw(joints), draw(joints), draw(channels), noise, touched)
    link.open_receiver(None, readings.append)
    link.send(2**31 - 1, 999_999_999, observation, draw((4, 4)) if mounted else None, draw(knuckles).tolist())

    pack(readings[0], message := Float64MultiArray())
    carried = unpack(deserialize_message(serialize_message(message), Float64MultiArray))
    np.testing.assert_equal(carried, readings[0])
    assert (carried.sizes, carried.observation is not None) == ((joints, channels, knuckles), touched)


@pytest.mark.parametrize("data", [[], [1.0, 7.0, 0.0, 0.0, 0.0], [99.0, 7.0, 13.0, 0.0, 0.0, 0.0, 0.0]])
def test_a_message_of_another_release_fits_no_arm(data):
    assert unpack(Float64MultiArray(data=data)).sizes == ()
