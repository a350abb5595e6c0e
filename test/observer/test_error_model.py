"""The error model's equations, and that it learns each effect."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from support import FREE, edited_urdf, estimator_with, run, samples_of

from contact_flow_filter import Payload, Settings
from contact_flow_filter.observer import bands
from contact_flow_filter.observer.detector import contact_score
from contact_flow_filter.observer.drift import Drift, accumulate
from contact_flow_filter.observer.error_model import layout
from contact_flow_filter.observer.history import History
from contact_flow_filter.observer.observer import Observer
from contact_flow_filter.observer.parameter_filter import Estimate
from contact_flow_filter.robot.dynamics import Dynamics
from contact_flow_filter.simulation.scenarios import SCENARIOS
from contact_flow_filter.simulation.simulator import IDEAL

AT, GRAVITY = layout(7), np.array([0, 0, -9.81])
LIVE = np.ones(13, bool)
WORK = replace(SCENARIOS["work"], length=20.0)


@pytest.fixture
def prior(arm):
    return Estimate.prior(AT, Dynamics(arm, GRAVITY).parameters, GRAVITY)


def learnt(arm, scenario=FREE, trials=6, **effects):
    observer = Observer(arm, Settings())
    for sample in samples_of(scenario, trials, 1, replace(IDEAL, joint_rate=500.0, **effects)):
        result = observer.add_joints(sample.time, sample.position, sample.effort, sample.velocity)
        observer.add_wrench(sample.time, sample.wrench)
        assert sample.time < 0.3 or not result.touched
    return observer.correction.estimate.mean


def test_an_update_is_a_kalman_step_over_the_drift(prior):
    rng = np.random.default_rng(0)
    prior.covariance[:] = np.diag(rng.uniform(0.5, 2, AT.size))
    prior.mean[:] = 10 + rng.normal(size=AT.size)  # friction stays positive
    prior.drifted[:, : AT.friction] = rng.uniform(0.2, 1, (2, AT.friction))  # the rest are constant
    regressor, error, noise = rng.normal(size=(13, AT.size)), rng.normal(size=13), 0.3 * np.eye(13)
    mean, covariance = prior.updated(regressor @ prior.present_mean + error, regressor, noise, LIVE, False)
    fade, added = prior.drifted
    predicted = np.outer(fade, fade) * prior.covariance + np.diag(added)
    posterior = np.linalg.inv(np.linalg.inv(predicted) + regressor.T @ np.linalg.solve(noise, regressor))
    np.testing.assert_allclose(covariance, posterior, atol=1e-9)
    np.testing.assert_allclose(mean, fade * prior.mean + posterior @ regressor.T @ error / 0.3, atol=1e-8)


@given(st.integers(0, 2**32 - 1))
def test_the_score_is_what_the_best_wrench_on_one_body_explains(seed):
    rng = np.random.default_rng(seed)
    root, screws, error = rng.normal(size=(19, 19)), rng.normal(size=(19, 6)), rng.normal(size=19)
    lasting, explained = root @ root.T / 19, []
    bodies, live = (
        (np.arange(19) - 5).clip(0, 8),
        (rng.random(19) < rng.uniform(0.2, 1.5)) | (np.arange(19) == 6),
    )
    covariance = (lasting + np.eye(19)) * (1 + 0.05 * np.eye(19))
    white = np.linalg.inv(np.linalg.cholesky(covariance[live][:, live]))
    for body in range(9):
        maps = white @ (screws * (bodies <= body)[:, None])[live]
        pull = maps.T @ white @ error[live]
        explained.append(pull @ np.linalg.solve(maps.T @ maps + np.eye(6) / 100**2, pull))
    score = contact_score(error, lasting, np.eye(19), screws, bodies, live, 0.0)
    assert score == pytest.approx(max(explained), rel=1e-6)


@pytest.mark.parametrize("period", [0.001, 0.0125])
def test_the_gains_of_white_noise_are_those_of_the_stages(period):
    gains, signal = np.zeros((2, 3)), np.random.default_rng(0).normal(size=400_000)
    bands.white_noise_gains(320.0, period, gains)
    for band, corners in enumerate(([320.0] * 3, [bands.SLOW_CORNER] * 2)):
        for corner in corners:
            signal = lfilter([corner * period], [1 + corner * period, -1], signal)
        seen = [np.var(np.diff(signal, order)) / period ** (2 * order) for order in range(3)]
        np.testing.assert_allclose(gains[band], seen, rtol=0.06)


def test_drift_is_bounded_however_long_it_goes_on(prior):
    drift, band, error = Drift(AT), np.zeros((bands.ROWS, 13)), np.zeros(13)
    for _ in range(2000):
        band[bands.POSITION, 6:] += 0.001
        step, _ = drift.step(60.0, band, prior.mean, prior.covariance, prior.unmodelled[0], error)
        accumulate(prior.drifted, step)
    added = prior.drifted[1]
    channels = (
        added[AT.block("bias")] + added[AT.block("unmodelled")] + np.pad(added[AT.block("stiction")], (6, 0))
    )
    assert np.all(channels <= drift.bounds(prior.unmodelled[0]) + 1e-9)
    assert np.all(channels >= 0.5 * drift.bounds(prior.unmodelled[0]))
    assert not added[AT.friction :].any()


def test_the_history_has_an_estimate_of_every_age_and_takes_back(prior):
    history, tested = History(prior), []
    for step in range(1, 9000):
        history.add(replace(prior, mean=np.zeros(1), steps=step))
        tested += [step - history.due[1].steps] * (step > 8192)
        assert step < 8 or 4 <= step - history.recent.steps < 8
    ages = sorted(history.newest.steps - estimate.steps for estimate in history)
    assert ages[-1] >= 4096
    assert all(older <= 3 * newer + 4 for newer, older in pairwise(ages))
    assert max(tested) > 2000
    earlier = history.before(history.recent)[3]
    history.take_back(earlier)
    assert history.recent is history.newest is earlier
    assert max(estimate.steps for estimate in history) == earlier.steps


def test_it_learns_the_compliance(arm):
    compliance = learnt(arm, WORK, 1, stiffness=12000.0)[AT.block("compliance")]
    assert compliance[1] == pytest.approx(1 / 12000, rel=0.35)
    assert abs(learnt(arm, WORK, 1)[AT.compliance + 1]) < 1e-5


def test_it_learns_the_friction(arm):
    friction = learnt(arm, friction=0.6, presliding=0.002)[AT.block("friction")].reshape(4, 7)
    assert 0.5 < (friction[0] + friction[1]).max() < 0.7
    assert abs(learnt(arm)[AT.block("friction")][:14]).max() < 0.05


def test_it_learns_a_tilt(arm):
    assert np.linalg.norm(learnt(arm, tilt=0.015)[AT.block("tilt")]) == pytest.approx(0.015 * 9.81, rel=0.2)


def test_it_learns_the_lags(arm):
    np.testing.assert_allclose(
        learnt(arm, wrench_lag=0.004, effort_lag=0.002)[AT.block("delay")], [0.004, 0.002], atol=0.0007
    )


def test_it_learns_how_the_base_sensor_is_turned(arm):
    moments = learnt(arm, sensor_rpy=(0.0, 0.0, 0.015))[AT.block("cross_talk")].reshape(6, 6)[3:, 3:]
    assert (moments[0, 1] - moments[1, 0]) / 2 == pytest.approx(0.015, rel=0.2)


def test_pushes_teach_it_no_gain(arm):
    """A gain of all sensors cannot be told from the links' mass, so it would never be unlearnt."""
    observer = Observer(arm, Settings())
    for sample in samples_of():
        observer.add_joints(sample.time, sample.position, sample.effort, sample.velocity)
        observer.add_wrench(sample.time, sample.wrench)
    assert abs(observer.correction.estimate.mean[AT.block("gain")]).max() < 0.003


@pytest.mark.parametrize("base_sensor", [True, False])
def test_a_declared_payload_replaces_the_one_that_was_learnt(tmp_path, base_sensor):
    loaded = edited_urdf(tmp_path, lambda text: text.replace("0.265331", "1.265331"))
    estimator, samples = estimator_with(use_base_wrench=base_sensor), samples_of(FREE, 5, urdf=loaded)
    run(samples[:5900], estimator)
    estimator.carry(Payload(mass=1.0, com=(0, 0, 0.014)))
    assert all(result == [] for result in run(samples[5900:], estimator)[100:])
