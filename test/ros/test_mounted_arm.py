"""The nodes, on a description with two arms, of which the published one rides on a lift."""

import itertools

import numpy as np
import pytest
from descriptions import JOINTS, PLACE, adding, carried, clean_samples, read, second_arm

pytest.importorskip("rclpy")

from geometry_msgs.msg import WrenchStamped
from sensor_msgs.msg import JointState, MultiDOFJointState

from contact_flow_filter import Settings
from contact_flow_filter.messages.outputs import set_vector
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.channels import channels_of, contact_residual
from contact_flow_filter.robot.dynamics import Dynamics
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.robot.surface_cache import load_surface

TEXT, HEIGHT = adding(second_arm("floor"), to=carried("prismatic")), 0.4


def test_the_nodes_find_the_published_arm_and_follow_its_lift(graph, arm, tmp_path):
    load_surface(Arm(read(TEXT), JOINTS))  # else the estimator would build it while the driver runs
    (tmp_path / "cell.urdf").write_text(TEXT)
    found, external = (
        graph.listen(MultiDOFJointState, "contacts"),
        graph.listen(WrenchStamped, "external_wrench"),
    )
    joints, lift = (graph.node.create_publisher(JointState, topic, 10) for topic in ("joint_states", "lift"))
    wrenches = graph.node.create_publisher(WrenchStamped, "base_wrench", 10)
    for name in ("observer", "estimator"):
        graph.start(name, "-p", f"urdf:={tmp_path / 'cell.urdf'}", "-p", "topics.other_joint_states:=[lift]")
    graph.says("contact_estimator", "which joints are the arm")

    sample, ticks, rng = clean_samples()[2100], itertools.count(), np.random.default_rng(0)
    (push,), poses = sample.contacts, body_poses(*arm.chain, sample.position)
    weight = Dynamics(arm, Settings().gravity).terms(sample.position, np.zeros(7))[1]
    load = contact_residual(
        channels_of(arm, Settings()), poses, arm.links[push.link][0], push.position, push.force
    )

    def drive(share=0.0, lifted=True):
        for _ in range(20):
            readings = weight - share * load + rng.normal(0, 0.02, 13)
            state = JointState(name=JOINTS, position=sample.position, effort=readings[6:])
            state.header.stamp.sec, state.header.stamp.nanosec = divmod(next(ticks) * 4 * 10**6, 10**9)
            wrench = WrenchStamped(header=state.header)
            set_vector(wrench.wrench.force, -readings[:3])
            set_vector(wrench.wrench.torque, -readings[3:6])
            if lifted:
                lift.publish(JointState(header=state.header, name=["carrier"], position=[HEIGHT]))
            joints.publish(state)
            wrenches.publish(wrench)
            graph.spin(0.004)
        return True

    graph.until(
        lambda: drive(lifted=False) and "rides on carrier" in graph.status("contact_estimator").message
    )
    assert not found
    graph.until(lambda: drive() and len(found) > 100 and external)
    graph.until(lambda: drive(1.0) and all(message.joint_names for message in found[-100:]), 60)

    point = PLACE[:3, :3] @ push.position + PLACE[:3, 3] + [0, 0, HEIGHT]
    place, moment = found[-1].transforms[0].translation, external[-1].wrench.torque
    assert (found[-1].header.frame_id, found[-1].joint_names) == ("floor", [push.link])
    np.testing.assert_allclose([place.x, place.y, place.z], point, atol=0.02)
    np.testing.assert_allclose(
        [moment.x, moment.y, moment.z], np.cross(point, PLACE[:3, :3] @ push.force), atol=1
    )
    for name in ("estimator", "observer"):
        assert (graph.stop(name), "Traceback" in graph.log(name)) == (0, False), graph.log(name)
