"""A wrong set-up is named, with the value that mends it, and a push is not taken for one."""

import math
import re
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
import yaml
from support import changed, fault_names, missed, phantoms, run, samples_of

from contact_flow_filter.robot.dynamics import Dynamics
from contact_flow_filter.simulation.scenarios import SCENARIOS, Scenario
from contact_flow_filter.simulation.simulator import ROUGH, Installation

PUSHED = Scenario(pushes=((0.3, 0.9),), length=1.3, move=1.5)


def simulated(trials=2, scenario=PUSHED, **fields):
    return samples_of(scenario, trials, 5, replace(ROUGH, joint_rate=200, **fields))


def suggested(fault):
    return {name: yaml.safe_load(value) for name, value in re.findall(r"(\S+):=(\[.*?\])", fault.message)}


@pytest.mark.parametrize(("degrees", "wrench"), [(8, True), (15, False), (90, False)])
def test_a_tilt_names_gravity_with_its_value(degrees, wrench):
    gravity = 9.81 * math.sin(math.radians(degrees)), 0.0, -9.81 * math.cos(math.radians(degrees))
    samples = simulated(gravity=gravity)
    results = run(samples, use_base_wrench=wrench)
    assert (results[-1].name, phantoms(samples, results)) == ("gravity", 0)
    found = suggested(results[-1])["gravity"]
    assert np.linalg.norm(np.subtract(found, gravity)) < 0.15 * np.linalg.norm(np.add(gravity, [0, 0, 9.81]))


@pytest.mark.parametrize(
    ("xyz", "rpy"),
    [
        ((0, 0, 0), (0, 0, 0.5)),
        ((0, 0, -0.03), (0, 0, 3.0)),
        ((0, 0, 0), (3.0, 0, 0)),
        ((0, 0, -0.1), (0, 0, 0)),
    ],
)
def test_a_turned_or_shifted_sensor_gives_its_pose(xyz, rpy):
    samples = simulated(3, sensor_xyz=xyz, sensor_rpy=rpy)
    results = run(samples)
    assert (results[-1].name, phantoms(samples, results)) == ("sensor_pose", 0)
    np.testing.assert_allclose(suggested(results[-1])["wrench_sensor.xyz"], xyz, atol=0.035)
    np.testing.assert_allclose(suggested(results[-1])["wrench_sensor.rpy"], rpy, atol=0.05)


@pytest.mark.parametrize("wrench", [True, False])
@pytest.mark.parametrize("kind", ["amperes", "friction"])
def test_motor_currents_are_called_that(kind, wrench):
    samples = simulated(friction=10.0 * (kind == "friction"))
    if kind == "amperes":
        samples = changed(samples, "effort", lambda s: s.effort / [11, 11, 11, 9, 8, 8, 8])
    results = run(samples, use_base_wrench=wrench)
    assert (results[-1].name, phantoms(samples, results)) == ("motor_currents", 0)
    assert kind in results[-1].message


@pytest.mark.parametrize("ramp", [0.02, 0.5])
def test_pushes_on_a_moving_arm_are_no_wrong_set_up(ramp):
    scenario = Scenario(pushes=((0.5, 2.3),), length=2.6, move=0.0, varying=True, ramp=ramp)
    assert not fault_names(run(simulated(3, scenario), use_base_wrench=False))


@pytest.mark.parametrize(
    "acceleration",
    [lambda t: 0.3 * np.sin(94 * t), lambda t: 0.3 * np.sin(19 * t), lambda t: 0.5 * (4.0 < t < 5.5)],
    ids=["15 Hz", "3 Hz", "steady"],
)
def test_a_base_that_moves_makes_no_lasting_phantom(arm, acceleration):
    dynamics, samples = Dynamics(arm, (0, 0, -9.81)), []
    for s in simulated():
        load = dynamics.terms(s.position, 0 * s.position)[0][:, :3] @ [0.7, 0, 0.7] * acceleration(s.time)
        samples.append(s._replace(effort=s.effort + load[6:], wrench=s.wrench - load[:6]))
    results = run(samples)
    assert fault_names(results) == {"base_moving"}
    false = [
        not s.contacts and isinstance(r, list) and len(r) > 0 for s, r in zip(samples, results, strict=True)
    ]
    assert max((len(list(own)) for wrong, own in groupby(false) if wrong), default=0) <= 20  # 0.1 s
    assert missed(samples, results) == 0


@pytest.mark.parametrize(
    ("name", "scenario", "trials", "seed"), [("panda", "two", 1, 1002), (None, "guide", 2, 1003)]
)
def test_a_worn_base_sensor_is_no_turned_one(published, name, scenario, trials, seed):
    """Their cross-talk reads the arm's moment as several newtons."""
    samples = samples_of(SCENARIOS[scenario], trials, seed, Installation.worn(seed), published.get(name))
    assert not fault_names(run(samples[:7500], urdf=published.get(name)))
