"""An arm on a rail, a lift or a torso. Pinocchio, on the whole description, gives what its motion adds."""

import numpy as np
import pinocchio as pin
import pytest
from descriptions import adding, assert_like_clean, carried, clean_samples, joint, link, read
from support import estimator_with, fault_names, first_moves

from contact_flow_filter import Fault
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.mount import Mount

MOUNTS = {
    "lift": carried("prismatic"),
    "rail": carried("prismatic", "1 0 0"),
    "torso": carried("revolute", "0 1 0"),
}


def still(time):
    return 0.4, 0.0, 0.0


def swaying(time):
    """From rest at 0.7 s on, with a smooth acceleration of up to 1.35."""
    phase = 3 * max(time - 0.7, 0)
    return 0.4 + 0.15 * (phase - np.sin(phase)), 0.45 * (1 - np.cos(phase)), 1.35 * np.sin(phase)


def jerking(time):
    """Steps of acceleration, before the first push and during it."""
    starts, steps = np.array([0.7043, 1.0, 1.3, 1.55, 2.107, 2.45]), np.array([1, -1, -1.2, 1.2, -1.5, 1.5])
    since = np.maximum(time - starts, 0)
    return 0.4 + steps @ since**2 / 2, steps @ since, steps @ (since > 0)


def riding(text, motion, clean=None):
    """The clean samples, with the loads and the places that the mount adds."""
    model = pin.buildModelFromXML(text)
    data = model.createData()

    def loads(sample, state):
        own = sample.position, sample.velocity, np.zeros(7)
        torques = pin.rnea(model, data, *map(np.append, state, own))
        return np.append(-data.f[1].vector, torques[1:])

    samples = []
    for sample in clean or clean_samples():
        added = -loads(sample, (0.0, 0.0, 0.0)) + loads(sample, motion(sample.time))
        base = data.liMi[1]
        contacts = [
            c._replace(position=base.act(c.position), force=base.rotation @ c.force) for c in sample.contacts
        ]
        samples.append(
            sample._replace(
                wrench=sample.wrench + added[:6], effort=sample.effort + added[6:], contacts=contacts
            )
        )
    return samples


def ride(text, samples, motion, every, published=lambda time: True, clock=0.0, **parameters):
    estimator, results = estimator_with(read(text), **parameters), []
    before = riding(text, motion, first_moves()) if published(-1.0) else []
    for tick, sample in enumerate([*before, *samples]):
        if tick % every == 0 and published(sample.time):
            estimator.add_other_joints(sample.time + clock, {"carrier": round(motion(sample.time)[0], 6)})
        results.append(estimator.add_joints(sample.time, sample.position, sample.effort, sample.velocity))
        estimator.add_wrench(sample.time, sample.wrench)
    return estimator, results[len(before) :]


@pytest.mark.parametrize(("kind", "clock"), [("lift", 0.0), ("rail", 1e6), ("torso", 0.0)])
def test_contacts_are_where_a_still_mount_has_put_the_arm(kind, clock):
    samples = riding(MOUNTS[kind], still)[:2250]
    estimator, results = ride(MOUNTS[kind], samples, still, 100, clock=clock)
    assert_like_clean(samples, results, 0.1)
    assert np.mean([isinstance(result, Fault) for result in results[700:]]) < 0.03
    belief = estimator.belief()
    for found, true in zip(results[-1], samples[-1].contacts, strict=True):
        np.testing.assert_allclose(found.force, true.force, atol=2)
        assert (
            np.linalg.norm(np.median(belief.positions[belief.ids == found.id], axis=0) - true.position) < 0.02
        )


@pytest.mark.parametrize(
    ("kind", "motion", "every", "sensor"),
    [
        ("lift", swaying, 1, True),
        ("lift", jerking, 20, True),
        ("lift", jerking, 10, False),
        ("rail", jerking, 1, True),
        ("rail", swaying, 20, False),
        ("torso", swaying, 10, True),
    ],
)
def test_a_mounts_acceleration_is_no_contact(kind, motion, every, sensor):
    samples = riding(MOUNTS[kind], motion)
    _, results = ride(MOUNTS[kind], samples, motion, every, use_base_wrench=sensor)
    assert fault_names(results) == set()
    assert np.mean([isinstance(result, Fault) for result in results[700:]]) < 0.2
    assert_like_clean(samples, results, 0.5, use_base_wrench=sensor)


def test_without_the_mounts_position_it_is_blind():
    samples = riding(MOUNTS["lift"], still)[:2000]
    _, results = ride(MOUNTS["lift"], samples, still, 20, lambda time: 0.1 < time < 0.9 or time > 1.3)
    for blind in (results[:100], results[1150:1300]):
        assert {result.name for result in blind} == {"no_mount_position"}
    assert "carrier" in results[0].message
    assert "topics.other_joint_states" in results[0].message
    assert results[1700] == []
    np.testing.assert_allclose(results[-1][0].position, samples[-1].contacts[0].position, atol=0.01)


def test_a_mount_of_several_joints_moves_as_pinocchio_says():
    follows = '<mimic joint="lift" multiplier="0.5" offset="0.1"/>'
    text = adding(
        *map(link, ("floor", "turntable", "stage", "column")),
        joint("floor", "turntable", "revolute", "turn", "1 0 0", "0.3 0 0"),
        joint("turntable", "stage", "prismatic", "lift", "0 0.2 0", axis="0 0.6 0.8"),
        joint("stage", "column", "prismatic", "telescope", more=follows),
        joint("column", "link_0", "revolute", "tilt", "0 0 0.3", "0 0 1", "0 1 0"),
    )
    arm, state = Arm(read(text)), np.random.default_rng(0).uniform(0.3, 1, (3, 3))
    mount = Mount(arm, (0.0, 0.0, -9.81))
    assert mount.joint_names == ("turn", "lift", "tilt")
    for time in np.linspace(-0.1, 0, 11):
        mount.add(time, dict(zip(mount.joint_names, [1, time, time**2 / 2] @ state, strict=True)))
    placement = mount.at(0.0)

    model, whole = pin.buildModelFromXML(text.replace(follows, "")), np.zeros((3, 11))
    whole[:, [0, 1, 3]], whole[:, 2] = state, 0.5 * state[:, 1] + [0.1, 0, 0]
    pin.forwardKinematics(model, data := model.createData(), *whole)
    base = pin.SE3(arm.base_pose)
    np.testing.assert_allclose(placement.pose @ arm.base_pose, data.oMi[4].homogeneous, atol=1e-9)
    np.testing.assert_allclose(placement.twist, base.act(data.v[4]).vector, atol=1e-6)
    np.testing.assert_allclose(placement.screws @ state[1], placement.twist, atol=1e-6)
    felt = data.oMi[4].actInv(model.gravity) - data.a[4]
    np.testing.assert_allclose(placement.gravity, base.act(felt).vector, atol=1e-6)
