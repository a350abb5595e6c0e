"""A load that the gripper picks up is no touch, and hides none."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import samples_of, settled

from benchmarks.common import urdf_path
from contact_flow_filter import Fault, Payload, Settings
from contact_flow_filter.observer.intake import Intake
from contact_flow_filter.observer.observer import Observer
from contact_flow_filter.observer.payload import Fingers
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.channels import channels_of, contact_residual
from contact_flow_filter.robot.dynamics import Dynamics
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.simulation.scenarios import SCENARIOS
from contact_flow_filter.simulation.simulator import IDEAL, Installation

POSE, GRIP = np.array([0.3, 0.5, -0.2, -1.4, 0.4, 1.1, 0.2]), np.array([0.0, 0.0, 0.1])


@pytest.mark.parametrize(
    ("scenario", "installation", "base_sensor"),
    [
        ("pick", IDEAL, True),
        ("pick", Installation.worn(2), False),
        ("pick", Installation.worn(3), False),
        ("pick-lift", Installation.worn(1), True),
        ("pick-wall", Installation.worn(3), True),
    ],
)
def test_the_load_is_weighed_and_only_the_push_is_a_touch(published, scenario, installation, base_sensor):
    arm, settings = Arm(Urdf.from_file(published["panda"])), Settings(use_base_wrench=base_sensor)
    slower = replace(installation, joint_rate=250.0)
    samples = samples_of(SCENARIOS[scenario], 1, installation.seed, slower, published["panda"])
    intake = Intake(observer := Observer(arm, settings), arm, settings)
    results = [(sample.give(intake), observer.payload.mass) for sample in samples]
    assert not any(isinstance(result, Fault) for result, _ in results[70:])
    for sample, (result, _) in settled(samples[70:], results[70:], 0.11):
        if all(np.linalg.norm(contact.force) > 10 for contact in sample.contacts):
            assert result.touched == bool(sample.contacts), sample.time
    assert results[1750][1] == pytest.approx(samples[1750].load.mass, rel=0.05, abs=0.05)
    assert results[-1][1] == 0


def test_the_load_s_centre_is_found_where_the_simulator_put_it(published):
    arm, settings = Arm(Urdf.from_file(published["panda"])), Settings()
    samples = samples_of(SCENARIOS["pick"], 1, 0, replace(IDEAL, joint_rate=250.0), published["panda"])
    intake = Intake(observer := Observer(arm, settings), arm, settings)
    for sample in samples[:1750]:
        sample.give(intake)
    np.testing.assert_allclose(observer.payload.lever, sample.load.centre, atol=0.015)


@pytest.mark.parametrize(
    ("scenario", "name", "seed"), [("pick-lift", "panda", 1002), ("pick", "xarm7", 1003)]
)
def test_one_load_after_another_leaves_no_phantom_and_is_weighed_right(scenario, name, seed):
    """In the third lift, a push passes for 2 kg more; or the last load has left 0.1 kg behind."""
    arm, settings = Arm(Urdf.from_file(urdf := urdf_path(name))), Settings(use_base_wrench=False)
    slower = replace(Installation.worn(seed), joint_rate=250.0)
    intake = Intake(observer := Observer(arm, settings), arm, settings)
    samples = [s for s in samples_of(SCENARIOS[scenario], 3, seed, slower, urdf) if s.time < 24.7]
    results = [sample.give(intake) for sample in samples]
    assert not any(
        not (sample.contacts or isinstance(result, Fault)) and result.touched
        for sample, result in settled(samples, results, 0.11)
    )
    assert observer.payload.mass == pytest.approx(samples[-1].load.mass, rel=0.05)


def test_a_load_that_was_weighed_with_the_arm_s_own_errors_leaves_no_touch_when_it_is_set_down(arm):
    """The lift takes this arm, which has just started, into a pose that it knows little of."""
    worn, settings = replace(Installation.worn(3011), joint_rate=250.0), Settings(use_base_wrench=False)
    intake = Intake(Observer(arm, settings), arm, settings)
    results = [sample.give(intake) for sample in samples_of(SCENARIOS["pick"], 1, 3011, worn)]
    assert not any(isinstance(result, Fault) or result.touched for result in results[1650:])


class Hand:
    """A still arm, on whose grip a vertical force acts."""

    def __init__(self, arm, held=0.0):
        self.observer, self._time, self._force = Observer(arm, Settings()), 0.0, -9.81 * held
        poses, self._rng = body_poses(*arm.chain, POSE), np.random.default_rng(0)
        self._loads = Dynamics(arm, (0, 0, -9.81)).terms(POSE, 0 * POSE)[1]
        grip = poses[-1, :3, :3] @ GRIP + poses[-1, :3, 3]
        self._unit = contact_residual(channels_of(arm, Settings()), poses, 7, grip, np.array([0, 0, 1.0]))
        self.feels(self._force, fingers=0.04)

    def feels(self, upward, fingers=None):
        """Whether it is touched, half a second after the force has glided to a new size."""
        if fingers is not None:
            self.observer.add_fingers(fingers, GRIP)
        for force in np.interp(np.arange(150), [0, 25], [self._force, upward]):
            self._time, self._force = self._time + 0.004, force
            read = self._loads - force * self._unit + 0.02 * self._rng.normal(size=13)
            self.observer.add_wrench(self._time, -read[:6])
            result = self.observer.add_joints(self._time, POSE, read[6:], 0 * POSE)
        return result.touched


def test_a_downward_pull_is_a_touch_unless_the_fingers_have_closed(arm):
    hand = Hand(arm)
    assert [hand.feels(-10), hand.feels(0), hand.feels(-10, fingers=0.02)] == [True, False, False]
    assert hand.observer.payload.mass == pytest.approx(10 / 9.81, abs=0.03)


def test_to_take_the_weight_off_is_a_set_down_and_more_is_a_touch(arm):
    hand = Hand(arm)
    assert not hand.feels(-10, fingers=0.02)
    assert [hand.feels(force) for force in (-4, 0, 8, 0, -10)] == [False, False, True, False, False]


def test_a_drift_before_the_lift_teaches_nothing_of_the_load_s_centre(arm):
    hand = Hand(arm)
    assert [hand.feels(-0.3, fingers=0.02), hand.feels(-0.3)] == [False, False]
    correction = hand.observer.correction
    assert correction.load.borne[1] > 0.01
    assert correction.estimate.mean[hand.observer.layout.block("payload")].tolist() == [1, 0, 0, 0]


def test_once_the_fingers_have_opened_a_pull_is_a_touch_again(arm):
    hand = Hand(arm)
    assert [hand.feels(-10, 0.02), hand.feels(0, 0.04), hand.feels(-8)] == [False, False, True]
    assert hand.observer.payload.mass == 0


def test_a_load_that_is_declared_after_it_was_weighed_counts_once(arm):
    hand = Hand(arm)
    assert [hand.feels(-9.81, 0.02), hand.feels(-9.81, 0.03)] == [False, False]
    hand.observer.carry(Payload(mass=1.0, com=tuple(GRIP)))
    assert not hand.feels(-9.81)
    assert hand.observer.payload.mass == 1.0


def test_a_load_that_was_held_at_zeroing_may_be_dropped(arm):
    hand = Hand(arm, held=0.8)
    assert not hand.feels(0, fingers=0.08)


@given(st.lists(st.floats(-0.0009, 0.0009) | st.just(np.nan), max_size=50))
def test_fingers_that_tremble_give_no_sign(trembling):
    fingers = Fingers()
    assert not any(fingers.stir(0.04 + change) for change in [0.0, *trembling])
    assert (fingers.stir(0.03), fingers.stir(0.03), fingers.stir(0.035)) == (-1, 0, 1)
