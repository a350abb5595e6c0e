"""Each effect is in the samples at its stated size, measured against Pinocchio or a run without it."""

from dataclasses import replace

import numpy as np
import pinocchio as pin
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation

from contact_flow_filter.errors import SettingsError
from contact_flow_filter.simulation.installation import FRICTION_SHAPES
from contact_flow_filter.simulation.scenarios import SCENARIOS, Scenario
from contact_flow_filter.simulation.simulator import IDEAL, Installation, simulate_blocks

QUIET = replace(IDEAL, noise=(0, 0, 0), velocity_noise=0, encoder_step=0)
MOVES = Scenario(pushes=(), length=1.0)
STILL = Scenario(pushes=(), length=4.0, move=0.0)
POSE = np.array([0.3, 0.9, -0.4, -1.0, 0.5, 0.8, 0.2])


@pytest.fixture(scope="module")
def record(arm, surface):
    def record(scenario=MOVES, count=2, pose=None, **effects):
        installation = replace(QUIET, **effects)
        blocks = list(simulate_blocks(arm, surface, scenario, count, 1, installation, pose=pose))
        columns = (None if c[0] is None else np.concatenate(c) for c in list(zip(*blocks, strict=True))[:-2])
        truth = map(np.concatenate, zip(*(block.truth for block in blocks), strict=True))
        return type(blocks[0])(*columns, type(blocks[0].truth)(*truth), None)

    return record


@pytest.fixture(scope="module")
def plain(record):
    return record()


@pytest.fixture(scope="module")
def steer(arm, surface):
    """The first joint's effort, which bears no weight, as it is driven at each speed for two seconds."""

    def steer(speeds, **effects):
        steering, efforts = np.zeros(7), []
        scenario = replace(STILL, length=2.0 * len(speeds))
        steering[0] = speeds[0]
        for block in simulate_blocks(
            arm, surface, scenario, 1, 0, replace(QUIET, **effects), steering, pose=POSE
        ):
            efforts += block.effort[:, 0].tolist()
            steering[0] = speeds[min(len(efforts) // 2000, len(speeds) - 1)]
        return np.reshape(efforts, (len(speeds), -1))

    return steer


def inverse_dynamics(arm, positions, rows):
    """The load on the base and the joint torques."""
    data, fixed = arm.model.createData(), np.zeros(6)
    results = []
    for row in rows:
        before, now, after = positions[row - 1 : row + 2]
        velocity, acceleration = (now - before) * 1e3, (after - 2 * now + before) * 1e6
        state = np.r_[fixed, 1, now], np.r_[fixed, velocity], np.r_[fixed, acceleration]
        results.append(pin.rnea(arm.model, data, *state).copy())
    return -np.array(results)[:, :6], np.array(results)[:, 6:]


def test_a_flawless_arm_obeys_its_urdf(arm, plain):
    rows = range(1, 5999, 97)
    wrench, effort = inverse_dynamics(arm, plain.position, rows)
    assert plain.wrench[rows] == pytest.approx(wrench, abs=1e-3)
    assert plain.effort[rows] == pytest.approx(effort, abs=1e-3)


def test_the_link_is_behind_the_encoder_by_the_torque_over_the_stiffness(arm, record):
    run = record(stiffness=10000.0, damping=0.0)
    rows = range(1, 5999, 7)

    def misfit(stiffness):
        links = run.position - run.effort / stiffness
        return np.std(run.effort[rows] - inverse_dynamics(arm, links, rows)[1])

    assert misfit(9000) < 0.3 * min(misfit(np.inf), misfit(4500))


def test_an_elastic_arm_rings_at_its_natural_frequency_and_slowly_calms(arm, record):
    tap = replace(STILL, pushes=((0.1, 0.13),), ramp=0.01, lever=0.3)
    ringing = record(tap, 1, POSE, stiffness=10000.0, servo_stiffness=3e6, damping=0.0006).effort[200:, 1]
    inertia = pin.crba(arm.model, arm.model.createData(), np.r_[np.zeros(6), 1, POSE])[6:, 6:]
    slowest = np.sqrt(9000 / np.linalg.eigvalsh(inertia, "U").max()) / (2 * np.pi)
    peak = np.fft.rfftfreq(len(ringing), 0.001)[abs(np.fft.rfft(ringing - ringing.mean())).argmax()]
    assert peak == pytest.approx(slowest, rel=0.15)
    assert 0.2 < ringing[500:1000].std() / ringing[:500].std() < 0.8


def test_gear_error_shakes_a_moving_arm_only(steer):
    moving, resting = steer([0.5, 0.0], stiffness=10000.0, damping=0.003, gear_error=1e-5)[:, 1500:].std(
        axis=1
    )
    assert 0.03 < moving < 0.5
    assert resting < 0.01


@pytest.mark.parametrize("stiffness", [np.inf, 15000.0])
def test_the_servo_yields_to_a_push_as_its_stiffness_says(record, stiffness):
    push = replace(STILL, pushes=((0.1, 3.9),), lever=0.3)
    run = record(push, 1, POSE, stiffness=stiffness, servo_stiffness=800.0)
    yielded = run.position[3500] - run.position[0]
    assert abs(yielded).max() > 0.003
    assert 800 * yielded == pytest.approx(run.effort[0] - run.effort[3500], abs=0.6)


@pytest.mark.parametrize("stiffness", [np.inf, 15000.0])
@pytest.mark.parametrize("shape", FRICTION_SHAPES)
def test_each_shape_of_friction(steer, shape, stiffness):
    effects = {"friction": 0.5, "friction_shape": shape, "relaxation": 0.5, "damping": 0.005}
    fast, rest, back, slow = steer([0.1, 0.0, -0.1, 0.002], stiffness=stiffness, **effects)[:, -300:].mean(
        axis=1
    )
    assert 0.28 < fast <= 0.5
    assert back == pytest.approx(-fast, rel=0.02)
    at_rest, creeping = {
        "sticking": ((0.5, 1.31), (1.2, 1.31)),
        "dahl": ((0.5, 1.01), (0.9, 1.01)),
        "smooth": ((-0.02, 0.02), (0.18, 0.22)),
        "relaxing": ((-0.02, 0.1), (0.45, 0.55)),
    }[shape]
    assert at_rest[0] < rest / fast < at_rest[1]
    assert creeping[0] < slow / fast < creeping[1]


@pytest.mark.parametrize("shape", FRICTION_SHAPES)
def test_the_lightest_link_keeps_its_friction_at_a_low_speed(arm, surface, shape):
    effects = {"friction": 0.8, "friction_shape": shape, "presliding": 1e-4, "friction_speed": 0.004}
    installation, steering = replace(QUIET, stiffness=15000.0, **effects), np.zeros(7)
    for block in simulate_blocks(arm, surface, replace(STILL, length=1.5), 1, 0, installation, steering):
        steering[-1] = 0.05 * (block.time[0] > 0.5) - 0.05 * (block.time[0] < 0.1)
    assert 0.45 < block.effort[-1, -1] < 0.85


def test_friction_grows_with_speed_and_load(steer, record, plain):
    slow, fast = steer([0.2, 0.7], friction=0.5, viscous_friction=0.4)[:, -1]
    assert fast / slow == pytest.approx((1 + 0.4 * 0.7) / (1 + 0.4 * 0.2), rel=0.01)
    share = (record(load_friction=0.005).effort - plain.effort)[1000, 1] / abs(plain.effort[1000, 1])
    assert share == pytest.approx(0.005 * np.sign(plain.velocity[1000, 1]), rel=0.05)


def test_the_wrist_has_its_share_of_friction_and_noise(record, plain):
    friction = abs(record(friction=0.9, wrist_share=0.4).effort - plain.effort).max(axis=0)
    assert 0.54 < friction[0] <= 0.9
    assert 0.21 < friction[-1] <= 0.36
    noise = record(STILL, 1, noise=(0, 0, 0.1), wrist_share=0.4).effort.std(axis=0)
    assert noise[[0, -1]] == pytest.approx([0.1, 0.04], rel=0.05)


def test_masses_centres_and_inertias(record, plain):
    assert record(mass_scale=1.2).effort == pytest.approx(1.2 * plain.effort, abs=1e-6)
    assert 0.75 <= record(mass_scale=1.2, mass_error=0.5).wrench[0, 2] / plain.wrench[0, 2] <= 1.25
    shifted = record(centre_error=0.01).wrench[2500] - plain.wrench[2500]
    assert abs(shifted[:3]).max() < 1e-3
    assert 0.0005 < np.linalg.norm(shifted[3:]) / abs(plain.wrench[2500, 2]) < 0.01
    heavier = abs(record(inertia_error=0.4).effort - plain.effort)
    assert heavier[2500].max() < 1e-4
    assert heavier.max() > 0.02


def test_tilt_and_mounting_error(record, plain):
    def angle(a, b):
        return np.arctan2(np.linalg.norm(np.cross(a, b)), a @ b)

    assert angle(record(tilt=0.01).wrench[0, :3], plain.wrench[0, :3]) == pytest.approx(0.01, rel=1e-3)
    turned = record(mounting_error=(0.0, 0.01)).wrench
    assert Rotation.align_vectors(turned[:, :3], plain.wrench[:, :3])[0].magnitude() == pytest.approx(0.01)
    moments = record(mounting_error=(0.003, 0.0)).wrench[:, 3:] - plain.wrench[:, 3:]
    levers = np.cross(np.eye(3), plain.wrench[:, None, :3]).transpose(0, 2, 1).reshape(-1, 3)
    assert np.linalg.norm(np.linalg.lstsq(levers, moments.ravel(), rcond=None)[0]) == pytest.approx(0.003)


def test_the_base_sensor_mixes_its_channels(record, plain):
    ranges = np.repeat([1, 0.05], 3)
    mixed = record(wrench_gain_error=0.01, wrench_crosstalk=0.006).wrench
    errors = abs(np.linalg.lstsq(plain.wrench / ranges, mixed / ranges, rcond=None)[0] - np.eye(6))
    assert 0.005 < errors.diagonal().max() <= 0.01
    assert 0.005 < (errors * (1 - np.eye(6))).max() <= 0.006
    assert record(tared=True, bias=(5, 1, 0)).wrench == pytest.approx(
        plain.wrench - plain.wrench[0], abs=1e-9
    )


def test_torque_sensors_have_gain_error_and_crosstalk(record, plain):
    gains = record(torque_gain_error=0.02).effort[1000] / plain.effort[1000]
    assert 0.01 < abs(gains - 1).max() <= 0.02
    still, crossed = (record(STILL, 1, POSE, torque_crosstalk=share) for share in (0, 0.006))
    borne = np.linalg.norm(still.wrench[0] * np.repeat([0.05, 1], 3))
    assert abs(still.effort[0, 0]) < 1e-3
    assert 0.0002 < abs(crossed.effort[0, 0]) / borne < 0.006 * np.sqrt(5)


@pytest.mark.parametrize(("effect", "orders"), [("torque_ripple", (150, 330)), ("torque_swell", (0.5, 2.1))])
def test_ripple_follows_the_position(record, plain, effect, orders):
    ripple = record(**{effect: 0.2}).effort - plain.effort
    assert 0.08 < abs(ripple).max() <= 0.2
    assert np.ptp(ripple[2500:3000], axis=0).max() < 1e-5
    slopes = np.diff(ripple[500:1500], axis=0) / np.diff(plain.position[500:1500], axis=0)
    assert orders[0] < abs(slopes).max() / abs(ripple).max() < orders[1]


def test_noise_has_its_size_and_its_tails(record):
    for tails, kurtosis in ((np.inf, (-0.2, 0.2)), (5.0, (2, 30))):
        run = record(STILL, 2, noise=(0.3, 0.03, 0.05), velocity_noise=0.002, tails=tails)
        values = np.hstack([run.wrench, run.effort, run.velocity])
        assert values.std(axis=0) == pytest.approx(np.repeat([0.3, 0.03, 0.05, 0.002], [3, 3, 7, 7]), rel=0.1)
        assert kurtosis[0] < stats.kurtosis(values).mean() < kurtosis[1]


def test_drift_is_bounded(record, plain):
    run = record(wander=(1.0, 0.1, 0.2), wander_period=0.3)
    drift = np.hstack([run.wrench - plain.wrench, run.effort - plain.effort])
    assert abs(drift).max(axis=0) == pytest.approx(0.9 * np.repeat([1.0, 0.1, 0.2], [3, 3, 7]), rel=0.112)


def test_encoders_and_rounding(record, plain):
    run = record(encoder_offset=0.001, torque_step=0.01)
    assert 0.0005 < abs(run.position - plain.position).max() <= 0.001
    assert run.effort == pytest.approx(plain.effort.round(2))


def test_lags(record, plain):
    run = record(effort_lag=0.002, wrench_lag=0.0035, velocity_smoothing=0.003)
    assert run.effort[2:] == pytest.approx(plain.effort[:-2], abs=1e-9)
    assert run.wrench[4:] == pytest.approx((plain.wrench[1:-3] + plain.wrench[:-4]) / 2, abs=1e-9)
    assert run.velocity[3:] == pytest.approx(plain.velocity[:-3], abs=3e-4)
    assert record(effort_smoothing=0.003).effort[500:1500] == pytest.approx(plain.effort[497:1497], abs=0.01)


def test_rates_stamps_and_losses(record, plain):
    slow = record(joint_rate=80.0, has_velocity=False)
    assert len(slow.time) == 480
    assert slow.velocity is None
    assert slow.has_wrench.all()
    assert slow.effort == pytest.approx(plain.effort[np.round(1000 * slow.time).astype(int)])
    assert record(joint_rate=200.0, wrench_every=8).has_wrench.sum() == 750
    late = record(jitter=0.0008).time - plain.time
    assert late.min() >= 0
    assert 0.0007 < late.max() < 0.0008
    assert len(record(lost=0.02).time) == pytest.approx(5880, abs=40)
    repeats = (np.diff(record(stale=0.3, noise=(0, 0, 0.05)).effort, axis=0) == 0).all(axis=1)
    assert repeats.mean() == pytest.approx(0.3, abs=0.03)


def test_worn_arms_differ_and_repeat():
    arms = [Installation.worn(seed) for seed in range(200)]
    assert len(set(arms)) == 200
    assert Installation.worn(7) == arms[7]
    assert {arm.friction_shape for arm in arms} == set(FRICTION_SHAPES)
    assert {80, 1000} <= {arm.joint_rate for arm in arms}
    assert {(arm.tared, arm.has_velocity, arm.servo_stiffness < 5000) for arm in arms} == set(
        np.ndindex(2, 2, 2)
    )


@pytest.mark.parametrize("seed", range(8))
def test_a_worn_arm_is_stable_at_work(arm, surface, seed):
    scenario = replace(SCENARIOS["work"], length=15.0)
    for block in simulate_blocks(arm, surface, scenario, 1, seed, Installation.worn(seed)):
        assert np.all((arm.lower < block.position) & (block.position < arm.upper))
        assert np.all(abs(block.effort) < [300, 300, 150, 150, 30, 30, 5])


@pytest.mark.parametrize("wrong", [{"joint_rate": 2000}, {"tails": 2}, {"friction_shape": "wet"}])
def test_an_impossible_installation_is_refused(wrong):
    with pytest.raises(SettingsError, match=next(iter(wrong))):
        Installation(**wrong)
