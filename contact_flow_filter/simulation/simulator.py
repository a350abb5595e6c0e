"""The samples that a driver would publish, from a simulated arm with imperfect sensors."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from contact_flow_filter.errors import SettingsError
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.simulation.installation import IDEAL, ROUGH, WORN, Installation
from contact_flow_filter.simulation.plant import Plant
from contact_flow_filter.simulation.scenarios import PERIOD, Hold, Push, Scenario
from contact_flow_filter.simulation.sensors import Sensors
from contact_flow_filter.simulation.trials import draw_pose, trials
from contact_flow_filter.values import Array, Contact, Kind

__all__ = [
    "IDEAL",
    "ROUGH",
    "WORN",
    "Block",
    "Installation",
    "Sample",
    "Truth",
    "simulate",
    "simulate_blocks",
]

_CERTAIN = np.zeros((3, 3))
_STEERING_LAG = 0.05  # [s]
_GRIPPER_EVERY = 20  # [ms]
_BLOCK, _STEERED_BLOCK = 2000, 5  # steps


class Load(NamedTuple):
    mass: float
    """What the hand bears [kg]."""
    centre: Array
    """In the last joint's child link."""


class Sample(NamedTuple):
    time: float
    position: Array
    velocity: Array | None
    effort: Array
    wrench: Array | None
    """In the sensor's frame, or None between the samples of a slower sensor."""
    contacts: list[Contact]
    """The truth."""
    wrist: Array | None = None
    """A wrist sensor's wrench, whenever there is a `wrench`."""
    fingers: dict[str, float] | None = None
    """The positions that a gripper's driver publishes now, in a scenario that uses it."""
    cue: bool = False
    """Whether to call `expect_payload` now, for a hand with no fingers."""
    load: Load | None = None
    """The truth, in a scenario that has one."""

    def give(self, receiver: Any) -> Any:
        """To a `ContactEstimator` or an `Intake`, in a driver's order. Returns its answer."""
        if self.fingers:
            receiver.add_other_joints(self.time, self.fingers)
        if self.cue:
            receiver.expect_payload()
        answer = receiver.add_joints(self.time, self.position, self.effort, self.velocity)
        if self.wrench is not None:
            receiver.add_wrench(self.time, self.wrench)
        if self.wrist is not None:
            receiver.add_wrist_wrench(self.time, self.wrist)
        return answer


class Truth(NamedTuple):
    """A row for each sample and a column for each of the scenario's pushes; vectors are in the root link."""

    ids: Array
    """-1 while that push does not act. Its force is then zero."""
    links: Array
    """Indices into `Arm.links`."""
    positions: Array
    forces: Array
    normals: Array
    moments: Array
    """About the positions. Only a grasp has one."""


class Block(NamedTuple):
    """Successive samples, as rows."""

    time: Array
    position: Array
    velocity: Array | None
    effort: Array
    wrench: Array
    has_wrench: Array
    """Whether the wrench sensors gave that row."""
    wrist: Array | None
    truth: Truth
    hold: Hold | None
    """The fingers' positions are NaN between the gripper's messages."""

    def samples(self, links: Sequence[str]) -> Iterator[Sample]:
        contacts: list[list[Contact]] = [[] for _ in range(len(self.time))]
        acting = np.nonzero(self.truth.ids >= 0)
        ids, on, *vectors = (field[acting] for field in self.truth)
        for row, number, link, held, point, force, normal, moment in zip(
            acting[0].tolist(),
            ids.tolist(),
            on.tolist(),
            np.array(vectors[-1].any(axis=1)),
            *vectors,
            strict=True,
        ):
            kind: Kind = "grasp" if held else "push"
            contacts[row].append(
                Contact(number, links[link], point, force, normal, _CERTAIN, 1.0, None, kind, moment)
            )
        wrenches, wrists = (
            itertools.repeat(None)
            if rows is None
            else [row if given else None for row, given in zip(rows, self.has_wrench.tolist(), strict=True)]
            for rows in (self.wrench, self.wrist)
        )
        velocities = itertools.repeat(None) if self.velocity is None else self.velocity
        joints = self.time.tolist(), self.position, velocities, self.effort
        return map(Sample, *joints, wrenches, contacts, wrists, *self._handling())

    def _handling(self) -> tuple[Iterable[Any], ...]:
        if not (hold := self.hold):
            return ()
        fingers: list[dict[str, float] | None] = [None] * len(self.time)
        for row in np.flatnonzero(np.isfinite(next(iter(hold.fingers.values()), []))):
            fingers[row] = {name: float(column[row]) for name, column in hold.fingers.items()}
        return fingers, hold.cues.tolist(), [Load(mass, hold.centre) for mass in hold.masses.tolist()]


def simulate(
    arm: Arm,
    surface: Surface,
    scenario: Scenario,
    count: int | None = None,
    seed: int = 0,
    installation: Installation = IDEAL,
    steering: Array | None = None,
    *,
    pose: ArrayLike | None = None,
    skip: float = 0.0,
) -> Iterator[Sample]:
    """`simulate_blocks`, one sample at a time."""
    links = list(arm.links)
    for block in simulate_blocks(
        arm, surface, scenario, count, seed, installation, steering, pose=pose, skip=skip
    ):
        yield from block.samples(links)


def simulate_blocks(
    arm: Arm,
    surface: Surface,
    scenario: Scenario,
    count: int | None = None,
    seed: int = 0,
    installation: Installation = IDEAL,
    steering: Array | None = None,
    *,
    pose: ArrayLike | None = None,
    skip: float = 0.0,
) -> Iterator[Block]:
    """`count` trials, or trials without end, from time zero.

    The caller may change `steering` at any time: joint velocities that are added to the scenario's motion.
    The arm starts at rest in `pose`: by default the middle of its range, or anywhere if the scenario has no
    first move. The first `skip` seconds pass before time zero, so the samples can begin in motion.
    """
    rng = np.random.default_rng([seed, 1])
    if pose is None:
        pose = (arm.lower + arm.upper) / 2 if scenario.move else draw_pose(arm, rng)
    start = np.array(pose, float)
    if start.shape != arm.lower.shape or not np.isfinite(start).all():
        raise SettingsError(f"The first pose must be {arm.joint_count} finite positions, but is {pose}.")
    plant, sensors = (
        Plant(arm, installation, start, scenario.kind in ("pick", "wall")),
        Sensors(arm, installation, seed),
    )
    tick, steered = -round(skip / PERIOD), np.zeros((3, arm.joint_count))
    size = _BLOCK if steering is None else _STEERED_BLOCK

    for number, trial in enumerate(itertools.islice(trials(arm, surface, scenario, rng, start), count)):
        velocities = np.gradient(trial.positions, PERIOD, axis=0)
        commands = np.stack([trial.positions, velocities, np.gradient(velocities, PERIOD, axis=0)], axis=1)
        faces, loads = _loads(surface, trial.pushes, len(commands))
        bodies, links = np.where(faces < 0, -1, surface.bodies[faces]), surface.links[faces]
        ids = number * len(trial.pushes) + np.arange(len(trial.pushes))
        plant.expect([push.stiffness for push in trial.pushes])
        if hold := trial.hold:
            plant.hold(hold.centre, hold.side)
        last = -1
        for first in range(0, len(commands), size):
            part = slice(first, first + size)
            if steering is not None:
                for command in commands[part]:
                    steered[2] = (steering - steered[1]) / _STEERING_LAG
                    steered[:2] += PERIOD * steered[1:]
                    command += steered
            motion = plant.follow(
                commands[part], bodies[part], loads[part], hold.masses[part] if hold else None
            )
            rows, readings = sensors.read(motion, tick)
            tick += len(motion.position)
            if len(rows):
                points, forces, normals, moments = loads[first + rows].transpose(2, 0, 1, 3)
                acting = np.where(forces.any(axis=2), ids, -1)
                truth = Truth(acting, links[first + rows], points, forces, normals, moments)
                yield Block(*readings, truth, hold and _sampled(hold, last, first + rows))
                last = first + rows[-1]


def _sampled(hold: Hold, last: int, rows: Array) -> Hold:
    """A cue, or a message of the gripper, comes with the next sample after the `last`."""
    since = np.append(last, rows)
    due = np.diff(since // _GRIPPER_EVERY) > 0
    fingers = {name: np.where(due, column[rows], np.nan) for name, column in hold.fingers.items()}
    cues = np.diff(np.searchsorted(np.flatnonzero(hold.cues), since, "right")) > 0
    return hold._replace(masses=hold.masses[rows], fingers=fingers, cues=cues)


def _loads(surface: Surface, pushes: Sequence[Push], length: int) -> tuple[Array, Array]:
    """For each step and push: the face (-1 for none); and the point, force, normal and moment in its body."""
    faces, loads = np.full((length, len(pushes)), -1), np.zeros((length, len(pushes), 4, 3))
    for column, push in enumerate(pushes):
        rows, kept = slice(push.start, push.start + len(push.faces)), max(length - push.start, 0)
        faces[rows, column] = push.faces[:kept]
        moments = 0 * push.forces if push.moments is None else push.moments
        parts = push.points, push.forces, surface.normals[push.faces], moments
        loads[rows, column] = np.stack(parts, axis=1)[:kept]
    return faces, loads
