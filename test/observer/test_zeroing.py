"""Starting, and starting while the arm is being pushed."""

from dataclasses import replace

import numpy as np
import pytest
from support import (
    FREE,
    TWO_PUSHES,
    assert_tracks,
    changed,
    edited_urdf,
    estimator_with,
    fault_names,
    missed,
    phantoms,
    run,
    samples_of,
)

from contact_flow_filter import Fault, Settings
from contact_flow_filter.observer.calibration import Calibration
from contact_flow_filter.observer.observer import Observer
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.simulation.scenarios import Scenario
from contact_flow_filter.simulation.simulator import IDEAL, ROUGH

STILL = replace(TWO_PUSHES, varying=False)
SLOW = replace(ROUGH, joint_rate=250)
ONE_PUSH = Scenario(pushes=((0.8, 2.6),), length=3.0, forces=(20.0, 20.0))


def test_zeroing_on_request():
    estimator, samples = estimator_with(), samples_of()
    run(samples[:3500], estimator)
    estimator.zero()
    results = run(samples[3500:], estimator)
    assert results[0].name == "zeroing"
    assert_tracks(samples[3500:], results)


@pytest.mark.parametrize("start", [1900, 2400, 2900, 3150], ids=["first", "both", "last", "ending"])
@pytest.mark.parametrize(
    ("scenario", "installation", "seed"), [(TWO_PUSHES, IDEAL, 0), (STILL, IDEAL, 1), (TWO_PUSHES, ROUGH, 2)]
)
def test_pushes_during_zeroing_leave_no_phantom(scenario, installation, seed, start):
    samples = samples_of(scenario, 2, seed, installation)[start:]
    results, free = run(samples), 3300 - start
    assert phantoms(samples, results) == 0
    assert missed(samples[free:], results[free:]) == 0
    assert not fault_names(results[free + 500 :])
    assert all(result == [] for result in results[free + 500 : free + 2000])


@pytest.mark.parametrize("seed", range(4))
def test_a_first_push_against_the_sensor_s_offset_is_not_swallowed(seed):
    samples = samples_of(ONE_PUSH, 1, seed)[2200:]
    offset = np.append(samples[0].wrench[:3] - samples[1500].wrench[:3], np.zeros(3)) / 2
    samples = changed(samples, "wrench", lambda s: s.wrench + offset)
    results = run(samples)
    assert phantoms(samples, results) == missed(samples, results) == 0
    assert results[-1] == []


def test_an_unclear_release_asks_to_be_zeroed():
    estimator, samples = estimator_with(use_base_wrench=False), samples_of(replace(ONE_PUSH, pushes=()), 1)
    offsets = np.array([0.5, -0.5, 0.5, 0.5, -0.5, 0.5, 0.5])
    samples = changed(samples[2200:], "effort", lambda s: s.effort + offsets * (1.8 if s.time < 2.7 else 1))
    results = run(samples[:2000], estimator)
    assert phantoms(samples[600:2000], results[600:]) == 0
    assert results[-1].name == "doubtful_zero"
    estimator.zero()
    assert run(samples[2000:], estimator)[-1] == []


@pytest.fixture(scope="module")
def calibration(arm, tmp_path_factory):
    observer = Observer(arm, Settings())
    observer.trusting = True
    run(samples_of(FREE, 6, installation=SLOW), observer)
    path = tmp_path_factory.mktemp("calibration") / "arm.yaml"
    text = Calibration.of(observer.correction.estimate).to_yaml(arm, arm.with_sensor_pose(Settings()), {})
    path.write_text(text)
    return str(path)


@pytest.mark.parametrize("seed", range(3))
def test_with_a_calibration_a_push_at_the_start_is_no_all_clear(calibration, seed):
    samples = [s for s in samples_of(ONE_PUSH, 1, seed, SLOW) if s.time > 3.5]
    results = run(samples, calibration=calibration)
    assert fault_names(results) == {"touched_at_start"}
    assert phantoms(samples, results) == missed(samples, results) == 0
    assert results[-1] == []


def test_a_zero_that_is_asked_for_overrules_the_calibration(calibration):
    samples = [s for s in samples_of(ONE_PUSH, 1, 0, SLOW) if 3.0 < s.time < 4.2]
    estimator = estimator_with(calibration=calibration)
    assert run(samples[:150], estimator)[-1].name == "touched_at_start"
    estimator.zero()
    assert run(samples[150:], estimator)[-1] == []


@pytest.mark.parametrize("jump", [-1e9, -2.0, -0.1, 0.1, 3600.0])
def test_a_jump_in_time_during_a_push_keeps_the_zero(jump):
    samples = samples_of(ONE_PUSH, 1, 0, SLOW)
    results = run(changed(samples, "time", lambda s: s.time + jump, 3.5))
    assert {r.name for r in results[100:] if isinstance(r, Fault)} == {"settling"}
    assert phantoms(samples, results) == missed(samples, results) == 0


def test_only_a_description_with_other_dynamics_needs_a_new_observer(arm, tmp_path):
    def edited(old, new):
        return Arm(Urdf.from_file(edited_urdf(tmp_path, lambda text: text.replace(old, new))))

    observer = Observer(arm, Settings())
    assert observer.models(edited("</robot>", '<material name="new"/></robot>'))
    assert not observer.models(edited("5.688888", "6.5"))
    assert not observer.models(edited("0.228", "0.26"))
