"""The samples that a driver would publish, from a simulated arm with imperfect sensors."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from contact_flow_filter.observer.error_model import per_channel
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.robot.urdf import pose_from
from contact_flow_filter.settings import Settings, Triple
from contact_flow_filter.simulation.plant import Plant
from contact_flow_filter.simulation.scenarios import PERIOD, Scenario, trials
from contact_flow_filter.values import WRENCH, Array, Contact

_CERTAIN = np.zeros((3, 3))
_STEERING_LAG = 0.05  # [s]


@dataclass(frozen=True)
class Installation:
    """How the arm and its sensors depart from the ideal. Triples are force, moment and joint torque."""

    noise: Triple = (0.3, 0.03, 0.05)
    velocity_noise: float = 0.0005
    encoder_step: float = 1e-5
    mass_error: float = 0.0
    bias: Triple = (0.0, 0.0, 0.0)
    drift: Triple = (0.0, 0.0, 0.0)
    """Standard deviation of each channel's steady drift, for each second."""
    friction: float = 0.0
    """Between each joint's sensor and its link [N·m]."""
    ripple: float = 0.0
    """Of the measured velocity, as a share of it."""
    flexible: bool = False
    """Whether the links ring, unseen by encoders at the motors."""
    wrench_every: int = 1
    """Joint samples for each wrench sample."""
    sensor_xyz: Triple = (0.0, 0.0, 0.0)
    sensor_rpy: Triple = (0.0, 0.0, 0.0)
    gravity: Triple = (0.0, 0.0, -9.81)
    seed: int = 0
    """Draws the masses, biases and drifts, so that several runs can share one installation."""

    @classmethod
    def of(cls, settings: Settings) -> "Installation":
        """An ideal arm, mounted as the settings say."""
        sensor = settings.wrench_sensor
        return cls(sensor_xyz=sensor.xyz, sensor_rpy=sensor.rpy, gravity=settings.gravity)


IDEAL = Installation()
ROUGH = Installation(mass_error=0.05, bias=(2.0, 0.3, 0.3), drift=(0.01, 0.001, 0.001), wrench_every=2)
WORN = replace(ROUGH, friction=0.2, ripple=0.005, flexible=True)


class Sample(NamedTuple):
    time: float
    position: Array
    velocity: Array
    effort: Array
    wrench: Array | None
    """In the sensor's frame, or None between the samples of a slower sensor."""
    contacts: list[Contact]
    """The truth."""


def simulate(
    arm: Arm,
    surface: Surface,
    scenario: Scenario,
    count: int | None = None,
    seed: int = 0,
    installation: Installation = IDEAL,
    steering: Array | None = None,
) -> Iterator[Sample]:
    """`count` trials, or trials without end, at 1 kHz from time zero.

    The caller may change `steering` at any time: joint velocities that are added to the scenario's motion.
    """
    joints, links = arm.joint_count, list(arm.links)
    fixed, events, noise = map(np.random.default_rng, ([installation.seed, 0], [seed, 1], [seed, 2]))
    masses = 1 + installation.mass_error * fixed.normal(size=joints + 1)
    bias, drift = (
        fixed.normal(scale=per_channel(joints, *s)) for s in (installation.bias, installation.drift)
    )
    deviations = np.append(per_channel(joints, *installation.noise), [installation.velocity_noise] * joints)
    pose = pose_from(np.array(installation.sensor_xyz), np.array(installation.sensor_rpy))
    rotation, lever = pose[:3, :3].T, np.cross(np.eye(3), pose[:3, 3])
    to_sensor = np.block([[rotation, 0 * rotation], [-rotation @ lever, rotation]])
    plant = Plant(
        arm,
        installation.gravity,
        masses,
        (arm.lower + arm.upper) / 2,
        installation.flexible,
        installation.friction,
    )
    tick, step, steered = 0, installation.encoder_step, np.zeros((3, joints))

    for number, trial in enumerate(itertools.islice(trials(arm, surface, scenario, events), count)):
        velocities = np.gradient(trial.positions, PERIOD, axis=0)
        commands = np.stack([trial.positions, velocities, np.gradient(velocities, PERIOD, axis=0)], axis=1)
        errors = deviations * noise.normal(size=(len(commands), len(deviations)))
        errors[:, : len(bias)] += bias + drift * PERIOD * (tick + np.arange(len(commands)))[:, None]
        for index, (command, error) in enumerate(zip(commands, errors, strict=True)):
            if steering is not None:
                steered[2] = (steering - steered[1]) / _STEERING_LAG
                steered[:2] += PERIOD * steered[1:]
            loads, names = [], []
            for order, push in enumerate(trial.pushes):
                if 0 <= (row := index - push.start) < len(push.faces):
                    face = push.faces[row]
                    loads.append(
                        (surface.bodies[face], push.points[row], push.forces[row], surface.normals[face])
                    )
                    names.append((number * len(trial.pushes) + order, links[surface.links[face]]))
            position, velocity, effort, load, placed = plant.step(command + steered, loads)
            if installation.ripple:
                velocity = velocity * (1 + installation.ripple * np.sin(200 * position))
            yield Sample(
                tick * PERIOD,
                np.round(position / step) * step,
                velocity + error[-joints:],
                effort + error[WRENCH:-joints],
                None if tick % installation.wrench_every else to_sensor @ load + error[:WRENCH],
                [Contact(*name, *place, _CERTAIN, 1.0) for name, place in zip(names, placed, strict=True)],
            )
            tick += 1
