"""The nodes, on a driver with a dead channel and a description that is published again."""

from dataclasses import replace

import pytest
from support import changed, samples_of

from contact_flow_filter import reference_urdf
from contact_flow_filter.simulation.scenarios import Scenario
from contact_flow_filter.simulation.simulator import IDEAL

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import WrenchStamped
from sensor_msgs.msg import JointState, MultiDOFJointState
from std_msgs.msg import String

from contact_flow_filter.ros import qos

HELD = Scenario(pushes=((0.3, 60.0),), length=60.0, move=1.5, forces=(20.0, 20.0))


def test_a_held_push_outlasts_a_dead_channel_and_a_new_description(graph, arm):
    samples = samples_of(HELD, 1, 3, replace(IDEAL, joint_rate=100))
    stuck = samples[250].effort[3]
    samples = iter(changed(samples, "effort", lambda s: [*s.effort[:3], stuck, *s.effort[4:]], 2.5))
    found, text = graph.listen(MultiDOFJointState, "contacts"), reference_urdf().read_text("utf-8")
    joints = graph.node.create_publisher(JointState, "joint_states", 100)
    wrenches = graph.node.create_publisher(WrenchStamped, "base_wrench", 100)
    description = graph.node.create_publisher(String, "robot_description", qos.LATCHED)
    description.publish(String(data=text))
    graph.start("combined")
    graph.until(lambda: graph.log("combined").count("Ready") == 2)
    graph.until(lambda: joints.get_subscription_count() and wrenches.get_subscription_count())

    def drive_until(condition):
        while not condition():
            sample, state, load = next(samples), JointState(name=arm.joint_names), WrenchStamped()
            state.header.stamp.sec, state.header.stamp.nanosec = divmod(round(1e9 * sample.time), 10**9)
            state.position, state.velocity = sample.position.tolist(), sample.velocity.tolist()
            state.effort, load.header = list(map(float, sample.effort)), state.header
            force, torque = load.wrench.force, load.wrench.torque
            force.x, force.y, force.z, torque.x, torque.y, torque.z = sample.wrench.tolist()
            joints.publish(state)
            wrenches.publish(load)
            graph.spin(0.01)

    def warned():
        status = graph.status("contact_observer")
        return status and status.level == DiagnosticStatus.WARN and "joint_4 is frozen" in status.message

    drive_until(warned)
    found.clear()
    description.publish(String(data=text + "<!-- again -->"))
    graph.until(lambda: graph.log("combined").count("Ready") == 4)
    drive_until(lambda: len(found) > 100)
    assert all(message.joint_names for message in found[50:])
