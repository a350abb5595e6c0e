"""Fitting the observer's error model to contact-free motion."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from contact_flow_filter.errors import RecordingError
from contact_flow_filter.observer.bands import BASE, JOINTS, LOAD, POSITION, SLOW, WRIST
from contact_flow_filter.observer.calibration import Calibration
from contact_flow_filter.observer.error_model import Layout, layout_of
from contact_flow_filter.observer.messages import Heard
from contact_flow_filter.observer.observer import Observer
from contact_flow_filter.observer.parameter_filter import Estimate
from contact_flow_filter.observer.plausibility import diagnose
from contact_flow_filter.recording.feed import observe
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.channels import channels_of, contact_residual
from contact_flow_filter.robot.dynamics import Dynamics
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.settings import Settings
from contact_flow_filter.values import WRENCH, Array, Fault

_SHORTEST = 3.0  # [s]
_MOST_RECORDS = 2000  # a longer bag is learnt from whole, and judged on samples that are evenly spread
_HELD_OUT = 0.25
_LEAST_TRAVEL = 0.3  # [rad or m] of a joint that counts as moved
_POOR_COVERAGE = 0.3  # [N·m] of doubt in random poses


class Record(NamedTuple):
    """One sample of the observer's slow band."""

    time: float
    position: Array
    load: Array
    """What the URDF expects the sensors to read. It is zero where there is none, as is `residual`."""
    residual: Array
    """Uncorrected."""
    regressor: Array
    mean: Array
    """Of the error model's parameters, as they were learnt by then."""
    sensitivity: tuple[Array, float]
    """See `Observer.sensitivity`."""


class Run(NamedTuple):
    records: list[Record]
    estimate: Estimate
    """At its end."""


class Fit(NamedTuple):
    calibration: Calibration
    before: Array
    after: Array
    """RMS residual of each channel on held-out data, once its mean bias is gone."""
    smallest_force: float
    warnings: list[str]


def learn_from(arm: Arm, settings: Settings, messages: Iterable[Heard]) -> Run:
    """Run the observer from the URDF alone, with every sample taken as untouched."""
    observer = Observer(arm, settings.model_copy(update={"calibration": ""}))
    observer.trusting = True
    records: list[Record] = []
    last, seen, stride, reason = None, 0, 1, ""
    for _, time, result in observe(observer, arm, settings, messages):
        reason = result.message if isinstance(result, Fault) and not result.passing else reason
        correction = observer.correction
        if correction.estimate.steps and correction.slow is not last:
            last, seen = correction.slow, seen + 1
            if seen % stride == 0:
                position, load = observer.momentum.bands[SLOW, [POSITION, LOAD]]
                load, residual = load * observer.measured, last.residual * observer.measured
                measured = residual, last.regressor.astype(np.float32), correction.estimate.mean
                records.append(
                    Record(time, position[observer.dynamics.joints], load, *measured, observer.sensitivity())
                )
            if len(records) > _MOST_RECORDS:
                records, stride = records[1::2], 2 * stride
    if len(records) < 20:
        raise RecordingError(f"There are too few usable samples. {reason or 'Record for longer.'}")
    return Run(records, observer.correction.estimate)


def named_faults(records: list[Record], at: Layout) -> Iterator[Fault]:
    """Reversed signs and missing gravity, which no calibration should absorb."""
    loads, raws = np.array([r.load for r in records]), np.array([r.residual for r in records])
    joints, wrist = at.sensors[JOINTS], at.sensors[WRIST]
    turning, errors = loads - loads.mean(0), raws - raws.mean(0)  # a tare hides the weight, but not that
    views = [
        (JOINTS, loads[:, joints], raws[:, joints]),
        (BASE, loads[:, :3], raws[:, :3]),
        (BASE, turning[:, 3:WRENCH], errors[:, 3:WRENCH]),
        (WRIST, turning[:, wrist], errors[:, wrist]),
    ]
    found = (
        diagnose(sensor, load, load, raw)
        for sensor, load, raw in views
        if np.linalg.norm(load) > len(load) ** 0.5
    )
    yield from dict.fromkeys(filter(None, found))


def torque_channels(arm: Arm, settings: Settings) -> slice:
    """Those by which a model is judged: the joints' torques, or else the base's moments."""
    return slice(WRENCH, WRENCH + arm.joint_count) if settings.use_joint_torques else slice(3, WRENCH)


def calibrate(arm: Arm, settings: Settings, run: Run) -> Fit:
    records, at = run.records, layout_of(arm)
    gaps = np.diff([record.time for record in records])
    if (length := float(gaps.clip(0, max(1.0, 2 * np.median(gaps))).sum())) < _SHORTEST:
        raise RecordingError(
            f"There are only {length:.1f} s of data. Record the arm moving freely for about a minute."
        )
    for fault in named_faults(records, at):
        raise RecordingError(fault.message)
    split = round((1 - _HELD_OUT) * len(records))
    raws, learnt = np.array([record.residual for record in records]), records[split].mean.copy()
    learnt[at.unmodelled : at.friction] = 0.0  # they pass
    errors = raws[split:] - [record.regressor @ learnt for record in records[split:]]
    before, after = (
        np.sqrt(np.mean(e**2, axis=0)) for e in (raws[split:] - raws[:split].mean(axis=0), errors)
    )
    warnings = list(_warnings(arm, settings, run, before, after))
    return Fit(
        Calibration.of(run.estimate), before, after, _smallest_force(arm, settings, records[split:]), warnings
    )


def _smallest_force(arm: Arm, settings: Settings, records: list[Record]) -> float:
    """The median, over the recorded poses and all directions, for a push at the last joint."""
    rng, channels, forces = np.random.default_rng(0), channels_of(arm, settings), []
    for record in records[:: max(len(records) // 200, 1)]:
        poses, direction = body_poses(*arm.chain, record.position), rng.normal(size=3)
        direction /= np.linalg.norm(direction)
        effect = contact_residual(channels, poses, arm.joint_count, poses[-1, :3, 3], direction)
        covariance, threshold = record.sensitivity
        forces.append(np.sqrt(threshold / (effect @ np.linalg.solve(covariance, effect))))
    return float(np.median(forces))


def _warnings(arm: Arm, settings: Settings, run: Run, before: Array, after: Array) -> Iterator[str]:
    records, dynamics = run.records, Dynamics(arm, settings.gravity)
    travel = np.ptp([record.position for record in records], axis=0)
    still = [name for name, span in zip(arm.joint_names, travel, strict=True) if span < _LEAST_TRAVEL]
    if still:
        yield f"The motion was too poor: {', '.join(still)} hardly moved. Move every joint over its range."
    rng, rest, doubts = np.random.default_rng(0), np.zeros(arm.joint_count), []
    count = dynamics.parameters.size
    covariance = run.estimate.covariance[-count:, -count:]
    torques = torque_channels(arm, settings)
    for _ in range(50):
        regressor = dynamics.regressor(rng.uniform(arm.lower, arm.upper), rest, rest)[torques, -count:]
        doubts.append(np.sqrt(np.trace(regressor @ covariance @ regressor.T)))
    if not still and np.median(doubts) > _POOR_COVERAGE:
        yield (
            f"The motion was too poor to fix the model far from the recorded poses, where it may be "
            f"{np.median(doubts):.1f} N·m off. Record longer, over more of the workspace."
        )
    before, after = before[torques], after[torques]
    if np.linalg.norm(after) > max(1.2 * np.linalg.norm(before), 0.5) or after.max() > 1.5:
        yield "The fit is poor on held-out data. Make sure that nothing touched the arm, and run 'check'."
