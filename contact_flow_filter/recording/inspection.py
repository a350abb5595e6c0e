"""Looking over a stretch of contact-free messages for whatever would spoil the estimate."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from contact_flow_filter.errors import RecordingError
from contact_flow_filter.observer.error_model import layout_of
from contact_flow_filter.observer.messages import Clock, Heard
from contact_flow_filter.observer.observer import Observer
from contact_flow_filter.recording.calibrate import Record, learn_from, named_faults, torque_channels
from contact_flow_filter.recording.feed import observe
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.settings import Settings
from contact_flow_filter.streams.stamps import SLOWEST
from contact_flow_filter.values import Fault

Messages = Sequence[Heard]
_TOLERATED = 0.01  # share of the samples at which the estimator may be wrong, or blind for a cause
_SETTLING = 0.1  # and at which it may be settling, after its start
_START = 0.5  # [s]


class Finding(NamedTuple):
    level: Literal["ok", "note", "FAULT"]
    subject: str
    text: str


class Trial(NamedTuple):
    """What the observer made of the messages."""

    notes: list[str]
    stream_faults: list[str]
    setup_faults: list[str]
    """The longest first."""
    cause: Fault | None
    """A wrong setting that the motion has proved."""
    touched: float
    """Share of the samples."""


def inspect(arm: Arm, settings: Settings, messages: Messages) -> Iterator[Finding]:
    """Later findings build on earlier ones, so they stop where the data are of no use."""
    clock, wanted = Clock(), set(arm.joint_names)
    joints = [message for stream, message in messages if stream == "joint_states"]
    streams = {"joint states": [message for message in joints if wanted.intersection(message.name)] or joints}
    for name in ["base_wrench"] * settings.use_base_wrench + ["wrist_wrench"] * (arm.wrist_pose is not None):
        streams[name.replace("_", " ")] = [message for stream, message in messages if stream == name]
    for subject, own in streams.items():
        yield _timing(subject, np.array([clock.seconds(message.header.stamp) for message in own]))
    try:
        trial = _try_out(arm, settings, messages)
    except RecordingError as error:
        yield Finding("FAULT", "joints", str(error))
        return
    yield from (Finding("note", "streams", note) for note in trial.notes)
    yield from (Finding("FAULT", "streams", text) for text in trial.stream_faults)
    try:
        records = learn_from(arm, settings, messages).records
    except RecordingError as error:
        if not trial.stream_faults:
            yield Finding("FAULT", "joints", str(error))
        return
    if not trial.stream_faults:
        yield Finding("ok", "streams", "Every channel is alive, in range and fresh.")
    yield from _set_up(trial, records, arm, settings)


def _try_out(arm: Arm, settings: Settings, messages: Messages) -> Trial:
    """Run the observer as the estimator would."""
    observer = Observer(arm, settings)
    faults: dict[str, Fault] = {}
    counts, of_streams, notes, dropped = Counter[str](), set[str](), dict[str, None](), dict[Fault, None]()
    total, first, cause = 0, None, None
    for total, (_, time, result) in enumerate(observe(observer, arm, settings, messages), 1):
        first, judge = time if first is None else first, observer.judge
        if total % 10 == 0:
            notes |= dict.fromkeys(() if isinstance(result, Fault) else judge.repairs)
            dropped |= dict.fromkeys(filter(None, [judge.dropped]))
        if (finding := observer.diagnosis.finding) and finding.proven:
            cause = finding.fault
        if not isinstance(result, Fault):
            counts["touched"] += result.touched
        elif not result.passing:
            faults[result.name], counts[result.name] = result, counts[result.name] + 1
            of_streams.update([result.name] * (result is not observer.setup_fault))
        elif abs(time - first) > _START:
            counts["settling"] += 1

    def blind(names: Iterable[str]) -> list[str]:
        lasting = sorted(
            (name for name in names if counts[name] > _TOLERATED * total), key=lambda n: -counts[n]
        )
        return [
            f"Blind at {counts[name] / total:.0%} of the samples. {faults[name].message}" for name in lasting
        ]

    unsound = blind(of_streams) or [fault.message for fault in dropped][-1:]
    if not unsound and counts["settling"] > _SETTLING * total:
        unsound = [
            f"Blind at {counts['settling'] / total:.0%} of the samples, as it settles after gaps, jumps or "
            "doubts. Check the driver's connection and the computer's load."
        ]
    said = list({note[:30]: note for note in notes}.values())
    return Trial(said, unsound, blind(faults.keys() - of_streams), cause, counts["touched"] / total)


def _set_up(trial: Trial, records: list[Record], arm: Arm, settings: Settings) -> Iterator[Finding]:
    if trial.cause:
        yield Finding("FAULT", "set-up", trial.cause.message)
        return
    if trial.stream_faults:  # a dead channel would pass for any of the rest
        return
    if faults := list(named_faults(records, layout_of(arm))):
        named = trial.setup_faults[:1] or [fault.message for fault in faults]
        yield from (Finding("FAULT", "set-up", text) for text in named)
        return
    loads = np.array([record.load for record in records])
    if np.linalg.norm(loads[:, torque_channels(arm, settings)], axis=1).max() < 3.0:
        yield Finding(
            "note", "set-up", "The joints bear no load, so a wrong sign would not show. Bend the arm."
        )
    elif np.linalg.svd(loads - loads.mean(axis=0), compute_uv=False)[1] < len(loads) ** 0.5:
        text = (
            "The signs fit. A tilt or a turned sensor shows only in motion: check again while the arm moves."
        )
        yield Finding("note", "set-up", text)
    else:
        rest = ", gravity and the base sensor's pose" if settings.use_base_wrench else " and gravity"
        yield Finding("ok", "set-up", f"The signs{rest} fit the motion.")
    yield _model_fit(trial, records, arm, settings)


def _timing(subject: str, stamps: np.ndarray) -> Finding:
    gaps = np.diff(stamps)
    if np.sum(gaps > 0) < max(0.02 * len(gaps), 1):
        return Finding("FAULT", subject, "The stamps do not advance. Have the driver stamp each message.")
    period, mean = np.median(gaps[gaps > 0]), gaps[abs(gaps) <= max(0.1, np.median(gaps))].mean()
    if period < mean / 4 or np.mean(gaps > 0) < 0.6:
        return Finding("ok", subject, f"{1 / max(mean, 1e-6):.0f} Hz, not evenly stamped.")
    gaps = gaps[abs(gaps) < max(1000.0, 2 * period)]  # a wrong stamp is no loss
    lost = np.sum(np.round(gaps[gaps > 1.6 * period] / period) - 1)
    text = (
        f"{1 / period:.0f} Hz, {100 * lost / (lost + len(stamps)):.1f}% lost, "
        f"{np.sum(gaps <= 0)} repeated or late."
    )
    if 1 / period < SLOWEST:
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


def _model_fit(trial: Trial, records: list[Record], arm: Arm, settings: Settings) -> Finding:
    if trial.setup_faults:
        return Finding("FAULT", "model fit", trial.setup_faults[0])
    errors = np.array([record.residual[torque_channels(arm, settings)] for record in records])
    if not settings.use_joint_torques:
        errors -= errors.mean(axis=0)  # the sensor may be tared
    errors = np.sqrt(np.mean(errors**2, axis=0))
    worst = arm.joint_names[errors.argmax()] if settings.use_joint_torques else "the base"
    text = f"The URDF is up to {errors.max():.2f} N·m RMS off, at {worst}."
    if trial.touched > _TOLERATED:
        advice = "If nothing touched it, run 'calibrate' and set the parameter calibration."
        return Finding(
            "FAULT", "model fit", f"{text} The arm seems touched {trial.touched:.0%} of the time. {advice}"
        )
    felt = f"It seemed touched {trial.touched:.1%} of the time." if trial.touched else "No touch was felt."
    return Finding("ok", "model fit", f"{text} {felt}")
