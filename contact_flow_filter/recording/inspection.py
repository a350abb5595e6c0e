"""Looking over a stretch of contact-free messages for whatever would spoil the estimate."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pinocchio as pin
from scipy.spatial.transform import Rotation

from contact_flow_filter.errors import RecordingError
from contact_flow_filter.observer.messages import Clock
from contact_flow_filter.observer.observer import Observer
from contact_flow_filter.recording.calibrate import Record, learn_from, named_faults
from contact_flow_filter.recording.feed import observe
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.urdf import pose_from
from contact_flow_filter.settings import Settings
from contact_flow_filter.values import WRENCH, Fault

Messages = Sequence[tuple[bool, Any]]
_SLOWEST = 45.0  # [Hz]


class Finding(NamedTuple):
    level: Literal["ok", "note", "FAULT"]
    subject: str
    text: str


def inspect(arm: Arm, settings: Settings, messages: Messages) -> Iterator[Finding]:
    """Later findings build on earlier ones, so they stop where the data are of no use."""
    clock, wanted = Clock(), set(arm.joint_names)
    joints = [message for is_joints, message in messages if is_joints]
    own = [message for message in joints if wanted.intersection(message.name)] or joints
    times = {"joint states": np.array([clock.seconds(message.header.stamp) for message in own])}
    if settings.use_base_wrench:
        times["base wrench"] = np.array(
            [clock.seconds(m.header.stamp) for is_joints, m in messages if not is_joints]
        )
    for subject, stamps in times.items():
        yield _timing(subject, stamps)
    if (
        len(times) == 2
        and abs(offset := np.median(times["base wrench"]) - np.median(times["joint states"])) > 2.0
    ):
        yield Finding(
            "note",
            "stamps",
            f"The wrench's clock is {offset:+.1f} s off, so it is paired by arrival. Synchronise them.",
        )
    try:
        records = learn_from(arm, settings, messages).records
    except RecordingError as error:
        yield Finding("FAULT", "joints", str(error))
        return
    yield Finding("ok", "joints", "Each has a position and an effort.")

    faults = list(named_faults(records, settings.use_base_wrench))
    yield from (Finding("FAULT", "signs", fault.message) for fault in faults)
    if not faults:
        loaded = max(np.linalg.norm(record.load[WRENCH:]) for record in records) > 3.0
        yield (
            Finding("ok", "signs", "They fit the model.")
            if loaded
            else Finding("note", "signs", "The joints bear no load. Bend the arm.")
        )
        if settings.use_base_wrench:
            yield _sensor_pose(records, arm.with_sensor_pose(settings))
        yield _model_fit(arm, settings, messages, records)


def _timing(subject: str, stamps: np.ndarray) -> Finding:
    gaps = np.diff(stamps)
    if np.sum(gaps > 0) < max(0.3 * len(gaps), 1):
        return Finding("FAULT", subject, "The stamps do not advance. Have the driver stamp each message.")
    period = np.median(gaps[gaps > 0])
    lost = np.sum(np.round(gaps[gaps > 1.6 * period] / period) - 1)
    text = (
        f"{1 / period:.0f} Hz, {100 * lost / (lost + len(stamps)):.1f}% lost, "
        f"{np.sum(gaps <= 0)} repeated or late."
    )
    if 1 / period < _SLOWEST:
        remedy = "topics.joint_states (--joint-topic) to the driver's fast topic, such as franka/joint_states"
        return Finding(
            "FAULT",
            subject,
            f"{text} That is too slow: " + (f"set {remedy}." if "joint" in subject else "raise its rate."),
        )
    if gaps.max() > max(0.04, 5 * period):
        return Finding(
            "note", subject, f"{text} The longest gap, {1000 * gaps.max():.0f} ms, blinds the estimator."
        )
    return Finding("ok", subject, text)


def _sensor_pose(records: list[Record], settings: Settings) -> Finding:
    """The rigid move that takes the measured wrench's changes to the model's."""
    loads = np.array([record.load[:WRENCH] for record in records])
    measured = loads - [record.residual[:WRENCH] for record in records]
    loads, measured = loads - loads.mean(axis=0), measured - measured.mean(axis=0)
    if np.linalg.svd(loads[:, 3:], compute_uv=False)[1] < 1.0 * len(loads) ** 0.5:
        return Finding(
            "note", "sensor pose", "It shows only in motion. Check again while the arm moves widely."
        )
    rotation, shift = np.eye(3), np.zeros(3)
    for _ in range(5):
        moments = loads[:, 3:] - np.cross(shift, loads[:, :3])
        rotation = Rotation.align_vectors(
            np.vstack([moments, 0.3 * loads[:, :3]]), np.vstack([measured[:, 3:], 0.3 * measured[:, :3]])
        )[0].as_matrix()
        # Masses that are off scale the moments, which must not pass for a shift.
        levers = np.cross(np.eye(3), loads[:, None, :3]).transpose(0, 2, 1).reshape(-1, 3)
        columns = np.column_stack([levers, loads[:, 3:].ravel()])
        errors = (loads[:, 3:] - measured[:, 3:] @ rotation.T).ravel()
        shift = np.linalg.solve(
            columns.T @ columns + len(loads) * np.diag([4, 4, 4, 1e-3]), columns.T @ errors
        )[:3]
    if Rotation.from_matrix(rotation).magnitude() < 0.06 and np.linalg.norm(shift) < 0.02:
        return Finding("ok", "sensor pose", "It fits the motion to within 2 cm and 3 degrees.")
    pose = pose_from(np.array(settings.wrench_sensor.xyz), np.array(settings.wrench_sensor.rpy))
    xyz, rpy = pose[:3, 3] + shift, pin.rpy.matrixToRpy(rotation @ pose[:3, :3])
    return Finding(
        "FAULT",
        "sensor pose",
        f"The motion suggests about wrench_sensor.xyz:={(xyz.round(2) + 0).tolist()} and "
        f"wrench_sensor.rpy:={(rpy.round(2) + 0).tolist()}. Measure the mounting, and set them.",
    )


def _model_fit(arm: Arm, settings: Settings, messages: Messages, records: list[Record]) -> Finding:
    observer = Observer(arm, settings)
    results = [result for _, _, result in observe(observer, arm, settings, messages)]
    faults = Counter(result for result in results if isinstance(result, Fault) and not result.passing)
    for fault, count in faults.most_common(1):
        if count > 0.01 * len(results):
            return Finding(
                "FAULT",
                "model fit",
                f"Blind at {100 * count / len(results):.0f}% of the samples. {fault.message}",
            )
    errors = np.sqrt(np.mean([record.residual[WRENCH:] ** 2 for record in records], axis=0))
    text = f"The URDF is up to {errors.max():.2f} N·m RMS off, at {arm.joint_names[errors.argmax()]}."
    touched = np.mean([not isinstance(result, Fault) and result.touched for result in results])
    if touched > 0.01:
        advice = "If nothing touched it, run 'calibrate' and set the parameter calibration."
        return Finding(
            "note", "model fit", f"{text} The arm seems touched {100 * touched:.0f}% of the time. {advice}"
        )
    return Finding("ok", "model fit", f"{text} No touch was felt.")
