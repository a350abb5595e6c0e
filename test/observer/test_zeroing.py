"""Starting, and starting while the arm is being pushed."""

from dataclasses import replace

import numpy as np
import pytest
from support import (
    TWO_PUSHES,
    assert_tracks,
    changed,
    estimator_with,
    fault_names,
    missed,
    phantoms,
    run,
    samples_of,
)

from contact_flow_filter.simulation.scenarios import Scenario
from contact_flow_filter.simulation.simulator import IDEAL, ROUGH

STILL = replace(TWO_PUSHES, varying=False)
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
    assert all(result == [] for result in results[free + 500 : free + 2000])
    assert missed(samples[free:], results[free:]) == 0
    assert not fault_names(results[free + 500 :])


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
