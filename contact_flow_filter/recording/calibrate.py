"""Fitting the observer's error model to contact-free motion."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from contact_flow_filter.errors import RecordingError
from contact_flow_filter.observer.calibration import Calibration
from contact_flow_filter.observer.detector import touch_threshold
from contact_flow_filter.observer.error_model import prior_covariance
from contact_flow_filter.observer.learner import Learner, Lesson
from contact_flow_filter.observer.observer import Observer
from contact_flow_filter.observer.plausibility import diagnose
from contact_flow_filter.recording.feed import observe
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.channels import channels_of, sensor_map
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.settings import Settings
from contact_flow_filter.values import WRENCH, Array, Fault

_SHORTEST = 3.0  # [s]
_MOST_LESSONS = 6000  # a longer bag is thinned out evenly
_HELD_OUT = 0.25
_LEAST_TRAVEL = 0.3  # [rad or m] of a joint that counts as moved
_POOR_COVERAGE = 0.3  # [N·m] of doubt in random poses


class Record(NamedTuple):
    lesson: Lesson
    position: Array
    load: Array
    """What the URDF expects the sensors to read."""


class Fit(NamedTuple):
    calibration: Calibration
    before: Array
    after: Array
    """RMS residual of each channel on held-out data, once its mean bias is gone."""
    smallest_force: float
    warnings: list[str]


def records_of(arm: Arm, settings: Settings, messages: Iterable[tuple[bool, Any]]) -> list[Record]:
    """Independent samples of the residual, with every one taken as untouched."""
    observer = Observer(arm, settings.model_copy(update={"calibration": ""}))
    observer.trusting = True
    records: list[Record] = []
    last, seen, stride, reason = None, 0, 1, ""
    for _, _, result in observe(observer, arm, settings, messages):
        reason = result.message if isinstance(result, Fault) and not result.passing else reason
        lesson, momentum = observer.correction.lesson, observer.momentum
        if lesson is not None and lesson is not last:
            last, seen = lesson, seen + 1
            if seen % stride == 0:
                records.append(
                    Record(lesson, momentum.position.copy(), momentum.measured + momentum.residual)
                )
            if len(records) > _MOST_LESSONS:
                records, stride = records[1::2], 2 * stride
    if len(records) < 20:
        raise RecordingError(f"There are too few usable samples. {reason or 'Record for longer.'}")
    return records


def named_faults(records: list[Record], has_wrench: bool) -> Iterator[Fault]:
    """Reversed signs and missing gravity, which no calibration should absorb."""
    loads, raws = np.array([r.load for r in records]), np.array([r.lesson.residual for r in records])
    views = [(False, loads[:, WRENCH:], raws[:, WRENCH:])]
    if has_wrench:  # a tare hides the weight, but not how its moment changes
        views += [
            (True, loads[:, :3], raws[:, :3]),
            (True, (loads - loads.mean(0))[:, 3:WRENCH], (raws - raws.mean(0))[:, 3:WRENCH]),
        ]
    found = (
        diagnose(wrench, load, load, raw)
        for wrench, load, raw in views
        if np.linalg.norm(load) > len(load) ** 0.5
    )
    yield from dict.fromkeys(filter(None, found))


def calibrate(arm: Arm, settings: Settings, records: list[Record]) -> Fit:
    lessons = [record.lesson for record in records]
    if (length := float(np.diff([lesson.time for lesson in lessons]).clip(0, 1).sum())) < _SHORTEST:
        raise RecordingError(
            f"There are only {length:.1f} s of data. Record the arm moving freely for about a minute."
        )
    for fault in named_faults(records, settings.use_base_wrench):
        raise RecordingError(fault.message)
    observer = Observer(arm, settings.model_copy(update={"calibration": ""}))
    prior = prior_covariance(observer.dynamics.parameters)

    split = round((1 - _HELD_OUT) * len(lessons))
    trial = fit(lessons[:split], prior)
    raws = np.array([lesson.residual for lesson in lessons])
    errors = raws[split:] - [lesson.regressor @ trial.mean for lesson in lessons[split:]]
    before, after = (
        np.sqrt(np.mean(e**2, axis=0)) for e in (raws[split:] - raws[:split].mean(axis=0), errors)
    )
    learner = fit(lessons, prior)
    calibration = Calibration(
        learner.mean,
        (learner.covariance + learner.covariance.T) / 2 + 1e-12 * np.eye(len(prior)),
        learner.roughness,
    )
    warnings = list(_warnings(arm, observer, records, learner, before, after))
    return Fit(calibration, before, after, _smallest_force(arm, settings, records, learner), warnings)


def fit(lessons: list[Lesson], prior: Array) -> Learner:
    """Twice: the first pass finds the noise, by which the second weighs the samples."""
    roughness = None
    for _ in range(2):
        learner = Learner(np.zeros(len(prior)), prior, len(lessons[0].residual))
        if roughness is not None:
            learner.roughness[:], learner.lessons = roughness, len(lessons)
        history = []
        for before, lesson in zip([lessons[0], *lessons], lessons, strict=False):
            learner.elapse(min(max(lesson.time - before.time, 0.0), 1.0), lesson.activity)
            learner.learn(lesson)
            history.append(learner.roughness.copy())
        roughness = learner.roughness[:] = np.mean(history[len(history) // 3 :], axis=0)
    return learner


def _smallest_force(arm: Arm, settings: Settings, records: list[Record], learner: Learner) -> float:
    """The median, over the recorded poses and all directions, for a push at the last joint."""
    rng, forces = np.random.default_rng(0), []
    for lesson, position, _ in records[:: max(len(records) // 200, 1)]:
        poses, direction = body_poses(*arm.chain, position), rng.normal(size=3)
        direction /= np.linalg.norm(direction)
        poses[1:, :3, 3] -= arm.with_sensor_pose(settings).wrench_sensor.xyz
        effect = sensor_map(channels_of(arm, Settings()), poses) @ np.append(
            direction, np.cross(poses[-1, :3, 3], direction)
        )
        covariance = (
            lesson.sensor
            + learner.ripple(lesson.ripple)
            + np.diag(learner.roughness[0] + lesson.activity * learner.roughness[1])
        )
        threshold = touch_threshold(arm.joint_count + WRENCH * settings.use_base_wrench)
        forces.append(np.sqrt(threshold / (effect @ np.linalg.solve(covariance, effect))))
    return float(np.median(forces))


def _warnings(
    arm: Arm, observer: Observer, records: list[Record], learner: Learner, before: Array, after: Array
) -> Iterator[str]:
    travel = np.ptp([record.position for record in records], axis=0)
    still = [name for name, span in zip(arm.joint_names, travel, strict=True) if span < _LEAST_TRAVEL]
    if still:
        yield f"The motion was too poor: {', '.join(still)} hardly moved. Move every joint over its range."
    rng, rest, doubts = np.random.default_rng(0), np.zeros(arm.joint_count), []
    count = observer.dynamics.parameters.size
    for _ in range(50):
        regressor = observer.dynamics.regressor(rng.uniform(arm.lower, arm.upper), rest, rest)[
            WRENCH:, -count:
        ]
        doubts.append(np.sqrt(np.trace(regressor @ learner.covariance[-count:, -count:] @ regressor.T)))
    if not still and np.median(doubts) > _POOR_COVERAGE:
        yield (
            f"The motion was too poor to fix the model far from the recorded poses, where it may be "
            f"{np.median(doubts):.1f} N·m off. Record longer, over more of the workspace."
        )
    if (
        np.linalg.norm(after[WRENCH:]) > max(1.2 * np.linalg.norm(before[WRENCH:]), 0.5)
        or after[WRENCH:].max() > 1.5
    ):
        yield "The fit is poor on held-out data. Make sure that nothing touched the arm, and run 'check'."
