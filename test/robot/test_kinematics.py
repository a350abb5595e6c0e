import numpy as np
import pinocchio as pin
import pytest
from hypothesis import given
from hypothesis import strategies as st

from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.channels import channels_of, contact_residual
from contact_flow_filter.robot.kinematics import (
    Chain,
    body_poses,
    same_arm,
    signature,
)
from contact_flow_filter.robot.urdf import Urdf, pose_from
from contact_flow_filter.settings import Settings

seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@pytest.fixture(scope="module")
def odd_arm(arm):
    """With a prismatic joint and a slanted axis."""
    text = arm.urdf.text.replace('name="joint_3" type="revolute"', 'name="joint_3" type="prismatic"')
    urdf = Urdf.from_text(text, "odd")
    urdf.root.find("joint[@name='joint_2']/axis").set("xyz", "0 0.6 0.8")
    return Arm(urdf)


@given(rng=seeds)
def test_a_contact_loads_the_sensors_as_pinocchio_says(odd_arm, rng):
    position, body = rng.uniform(-2, 2, 7), int(rng.integers(8))
    point, force = rng.normal(size=(2, 3))
    model, data = odd_arm.model, odd_arm.model.createData()
    pin.computeJointJacobians(model, data, np.concatenate([pin.neutral(model)[:7], position]))
    poses = body_poses(*odd_arm.chain, position)
    np.testing.assert_allclose(poses[body], data.oMi[body + 1].homogeneous, atol=1e-12)
    expected = pin.getJointJacobian(model, data, body + 1, pin.WORLD).T @ np.append(
        force, np.cross(point, force)
    )
    np.testing.assert_allclose(
        contact_residual(channels_of(odd_arm, Settings()), poses, body, point, force), expected, atol=1e-12
    )


@given(rng=seeds)
def test_the_signature_ignores_link_frames_and_mounting(arm, rng):
    placements, twists = arm.chain.placements.copy(), arm.chain.twists.copy()
    placements[0] = pose_from(*rng.normal(size=(2, 3))) @ placements[0]
    for joint in range(7):  # any frame whose origin is on the axis describes the same joint
        change = pose_from(rng.normal() * twists[joint, 3:], rng.normal(size=3))
        placements[joint] = placements[joint] @ change
        twists[joint, 3:] = change[:3, :3].T @ twists[joint, 3:]
        if joint < 6:
            placements[joint + 1] = np.linalg.inv(change) @ placements[joint + 1]
    assert same_arm(signature(Chain(placements, twists)), signature(arm.chain))


def test_a_longer_link_is_another_arm(arm):
    placements = arm.chain.placements.copy()
    placements[2, 2, 3] += 0.02
    assert not same_arm(signature(Chain(placements, arm.chain.twists)), signature(arm.chain))
