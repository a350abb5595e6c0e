"""Following the rail, lift or torso that carries an arm, from its joints' published positions.

The observer and the filter work in the *carried frame*: the root link's frame as it is with these joints at
zero, fixed to the arm's base. For an arm that nothing carries, it is the root link's.
"""

import math
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pinocchio as pin

from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.urdf import numbers, origin_of
from contact_flow_filter.settings import Triple
from contact_flow_filter.values import WRENCH, Array, Belief, Contact, Fault

_WINDOW = 0.03  # [s] of positions, or at least three, give a velocity and an acceleration
_JITTER = 2e-4  # [m or rad] a joint that stays within this stands still
_JUMP = 20.0  # [m/s² or rad/s²] no mount accelerates so: its position was set anew
_SLOWEST = 0.5  # [s] between the positions of a joint that stands still
_OTHER_CLOCK = 0.25  # [s] stamps further apart than this do not come from one clock

_JUMPED = Fault("settling", "The position of the arm's mount jumped; the observer is settling.")


class Placement(NamedTuple):
    """The mount at one instant. Motions are in the carried frame, linear part first."""

    pose: Array
    """Of the carried frame in the root link."""
    gravity: Array
    """Gravity, less the base's spatial acceleration."""
    twist: Array
    screws: Array
    """The base's unit motion for each of the mount's joints; (6, joints)."""
    doubts: Array
    """How far each joint's acceleration may be off, going by its last changes."""
    delay: float
    """A change of acceleration shows in the positions within this time [s]."""


class Mount:
    def __init__(self, arm: Arm, gravity: Triple) -> None:
        self._gravity = np.array(gravity)
        self._tracks: dict[str, _Track] = {}
        self._joints: list[tuple[str, pin.Motion, float]] = []  # the driver, a screw and an offset
        pose = np.eye(4)
        for joint in arm.mounting:
            pose = pose @ origin_of(joint.element)
            if joint.movable:
                mimic = joint.element.find("mimic")
                ratio, offset = numbers(mimic, "multiplier", "1")[0], numbers(mimic, "offset", "0")[0]
                screw = pin.SE3(pose).act(pin.Motion(joint.twist))
                self._joints.append((joint.driver, screw * ratio, offset / ratio if ratio else 0.0))
                self._tracks.setdefault(joint.driver, _Track(turns=joint.kind != "prismatic"))
        self.joint_names = tuple(self._tracks)
        self._time = math.nan
        self._last: tuple[list[tuple[float, ...]], Placement] | None = None

    def reset(self) -> None:
        self._tracks = {name: _Track(track.turns) for name, track in self._tracks.items()}
        self._time = math.nan

    def add(self, time: float, positions: Mapping[str, float]) -> None:
        """Positions on another clock than the arm's count from their arrival."""
        if abs(time - self._time) > _OTHER_CLOCK:
            time = self._time
        for name, track in self._tracks.items():
            if abs(position := positions.get(name, math.nan)) < 1e6:
                track.add(time, float(position))

    def at(self, time: float) -> Placement | Fault:
        """`time` is the stamp of the arm's newest sample."""
        self._time = time
        if lost := [name for name, track in self._tracks.items() if not track.covers(time)]:
            return Fault(
                "no_mount_position",
                f"The arm rides on {', '.join(lost)}, but no fresh position of that is arriving. "
                "Add its topic to topics.other_joint_states, or make the joint fixed in the URDF.",
            )
        states = [track.at(time) for track in self._tracks.values()]
        if any(doubt > _JUMP for _, _, _, doubt, _ in states):
            return _JUMPED
        if not self._last or states != self._last[0]:
            self._last = states, self._place(np.array(states))
        return self._last[1]

    def _place(self, states: Array) -> Placement:
        pose, twist, acceleration = pin.SE3.Identity(), pin.Motion.Zero(), pin.Motion.Zero()
        screws = np.zeros((WRENCH, len(states)))
        for driver, screw, offset in self._joints:
            index = self.joint_names.index(driver)
            position, speed, rate = states[index, :3]
            step = pin.exp6(screw * (position + offset))
            pose, twist = pose * step, step.actInv(twist) + screw * speed
            acceleration = step.actInv(acceleration) + screw * rate + twist.cross(screw * speed)
            screws = step.toActionMatrixInverse() @ screws
            screws[:, index] += screw.vector
        gravity = np.append(self._gravity @ pose.rotation, np.zeros(3)) - acceleration.vector
        return Placement(
            np.array(pose.homogeneous), gravity, twist.vector.copy(), screws, states[:, 3], states[:, 4].max()
        )


class _Track:
    """One joint's motion, from a parabola through its newest positions."""

    def __init__(self, turns: bool) -> None:
        self.turns = turns
        self._samples: deque[tuple[float, float]] = deque(maxlen=256)
        self._accelerations: deque[tuple[float, float]] = deque(maxlen=256)
        self._period = _SLOWEST
        self._position = self._speed = self._acceleration = self._doubt = 0.0

    @property
    def _delay(self) -> float:
        return 2 * self._period + _WINDOW

    def add(self, time: float, position: float) -> None:
        samples = self._samples
        if samples and self.turns:
            position = samples[-1][1] + math.remainder(position - samples[-1][1], math.tau)
        if samples and -_OTHER_CLOCK < time - samples[-1][0] <= 0:
            return
        if samples and not 0 < time - samples[-1][0] < 3 * _SLOWEST:
            samples.clear()
            self._accelerations.clear()
        samples.append((time, position))
        while len(samples) > 3 and time - samples[1][0] >= _WINDOW:
            samples.popleft()
        if len(samples) > 1:
            self._period = round((time - samples[0][0]) / (len(samples) - 1), 3)
        self._fit(time, position)

    def _fit(self, time: float, position: float) -> None:
        positions = [sample[1] for sample in self._samples]
        travel, speed, acceleration = max(positions) - min(positions), 0.0, 0.0
        if travel:
            offsets = np.array(self._samples) - (time, position)
            span = -offsets[0, 0]
            powers = np.vander(
                offsets[:, 0] / span, 3 if len(positions) > 2 and span > _WINDOW / 2 else 2, True
            )
            _, slope, bend = (*np.linalg.lstsq(powers, offsets[:, 1], rcond=None)[0].tolist(), 0.0)[:3]
            speed, acceleration = slope / span, 2 * bend / span**2
        recent = self._accelerations
        recent.append((time, acceleration))
        while time - recent[0][0] > 2 * self._delay:  # a residual remembers an error for a while
            recent.popleft()
        moving = travel > _JITTER
        self._position, self._speed, self._acceleration = position, speed * moving, acceleration * moving
        self._doubt = max(abs(past - self._acceleration) for _, past in recent)

    def covers(self, time: float) -> bool:
        """A joint that stands still may be published rarely; one that moves cannot be guessed for long."""
        longest = max(3 * min(self._period, _SLOWEST), 0.05 if self._speed else _OTHER_CLOCK)
        return bool(self._samples) and abs(time - self._samples[-1][0]) <= longest

    def at(self, time: float) -> tuple[float, ...]:
        """Position, velocity, acceleration, the doubt about that, and the delay."""
        age = time - self._samples[-1][0]
        speed = self._speed + self._acceleration * age
        position = self._position + (self._speed + speed) / 2 * age
        return position, speed, self._acceleration, self._doubt, self._delay


def contacts_in_root(pose: Array | None, contacts: list[Contact] | Fault) -> list[Contact] | Fault:
    """From the carried frame, which is at `pose`; None for an arm that nothing carries."""
    if pose is None or isinstance(contacts, Fault):
        return contacts
    rotation = pose[:3, :3]
    return [
        contact._replace(
            position=rotation @ contact.position + pose[:3, 3],
            force=rotation @ contact.force,
            moment=rotation @ contact.moment,
            normal=rotation @ contact.normal,
            covariance=rotation @ contact.covariance @ rotation.T,
        )
        for contact in contacts
    ]


def belief_in_root(pose: Array | None, belief: Belief) -> Belief:
    if pose is None:
        return belief
    return belief._replace(positions=belief.positions @ pose[:3, :3].T + pose[:3, 3])


def wrench_in_root(pose: Array | None, wrench: Array) -> Array:
    return wrench if pose is None else np.array(pin.SE3(pose).act(pin.Force(wrench)).vector)
