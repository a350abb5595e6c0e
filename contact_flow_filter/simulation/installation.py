"""How a simulated arm and its sensors depart from the URDF. docs/simulator.md explains each effect."""

import math
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from contact_flow_filter.errors import SettingsError
from contact_flow_filter.settings import Settings, Triple
from contact_flow_filter.values import Array

FrictionShape = Literal["sticking", "dahl", "smooth", "relaxing"]
FRICTION_SHAPES: tuple[FrictionShape, ...] = get_args(FrictionShape)
_NONE = (0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Installation:
    """The defaults are a flawless arm. Triples of errors are force, moment and joint torque.

    A field gives an effect's size, and `seed` deals it out to the joints and channels. Each effect has a
    random stream of its own, so changing one field leaves the other effects as they were.
    """

    # Mounting
    sensor_xyz: Triple = _NONE
    sensor_rpy: Triple = _NONE
    gravity: Triple = (0.0, 0.0, -9.81)
    tilt: float = 0.0
    """Between `gravity` and the true one [rad]."""
    mounting_error: tuple[float, float] = (0.0, 0.0)
    """How far the base sensor is from its stated pose [m, rad]."""

    # Links
    mass_scale: float = 1.0
    """Of all links together."""
    mass_error: float = 0.0
    """Standard deviation for each link, as a share. With `mass_scale`, it is cut off at 25%."""
    centre_error: float = 0.0
    """The most that a centre of mass is off along each axis [m]."""
    inertia_error: float = 0.0
    """The most that a principal moment is off, as a share, besides its mass's error."""

    # Joints
    wrist_share: float = 1.0
    """The last joint's friction, ripple, noise, bias and servo stiffness, as a share of the first's."""
    stiffness: float = math.inf
    """Of the stiffest joint, between its encoder and its link [N·m/rad]."""
    damping: float = 0.001
    """A joint's damping over its stiffness [s]."""
    gear_error: float = 0.0
    """Amplitude of an elastic joint's transmission error, twice in each turn of the motor [rad]."""
    servo_stiffness: float = 20000.0
    """With which the first joint yields to a push [N·m/rad]. Impedance control has a few thousand at most."""
    friction: float = 0.0
    """The largest Coulomb friction between a joint's sensor and its link [N·m]."""
    friction_shape: FrictionShape = "dahl"
    presliding: float = 0.001
    """The travel over which Dahl's and relaxing friction turn [rad]."""
    friction_speed: float = 0.01
    """The speed at which smooth friction saturates, and sticking friction falls from its peak [rad/s]."""
    relaxation: float = 1.0
    """The time in which relaxing friction fades at rest [s]."""
    viscous_friction: float = 0.0
    """As a share of the Coulomb friction, for each rad/s."""
    load_friction: float = 0.0
    """More Coulomb friction, as a share of the joint's torque."""

    # Sensors
    noise: Triple = (0.3, 0.03, 0.05)
    tails: float = math.inf
    """Degrees of freedom of the noise's Student distribution, above 2."""
    bias: Triple = _NONE
    drift: Triple = _NONE
    """Standard deviation of each channel's steady drift, for each second."""
    wander: Triple = _NONE
    """The bound on each channel's slow drift to and fro."""
    wander_period: float = 600.0
    """Of that drift's quickest part [s]."""
    velocity_noise: float = 0.0005
    has_velocity: bool = True
    encoder_step: float = 1e-5
    encoder_offset: float = 0.0
    """The most that an encoder's zero is off [rad]."""
    torque_step: float = 0.0
    torque_gain_error: float = 0.0
    """The largest, as a share. So are the other gain errors and cross-talks."""
    torque_crosstalk: float = 0.0
    torque_ripple: float = 0.0
    """The largest amplitude of a torque sensor's error that repeats twice in each turn of the motor [N·m]."""
    torque_swell: float = 0.0
    """The same, for once and twice in each turn of the joint [N·m]."""
    wrench_gain_error: float = 0.0
    wrench_crosstalk: float = 0.0
    tared: bool = False
    """Whether the base sensor was zeroed at the start, under the arm's weight."""

    # Timing
    joint_rate: float = 1000.0
    """[Hz], at most 1000."""
    wrench_every: int = 1
    """Milliseconds for each wrench sample. It is taken with the next joint sample."""
    effort_lag: float = 0.0
    """[s], as are the next four."""
    effort_smoothing: float = 0.0
    """The time constant of a low-pass."""
    velocity_smoothing: float = 0.0
    wrench_lag: float = 0.0
    jitter: float = 0.0
    """The most that a stamp is late; under a millisecond."""
    stale: float = 0.0
    """The share of joint samples that repeat the last efforts."""
    lost: float = 0.0
    """The share of samples that never arrive."""

    seed: int = 0
    """Several runs can share one installation."""

    def __post_init__(self) -> None:
        for name, valid, expected in (
            ("friction_shape", self.friction_shape in FRICTION_SHAPES, f"one of {FRICTION_SHAPES}"),
            ("stiffness", self.stiffness > 0, "positive; infinity is a rigid joint"),
            ("tails", self.tails > 2, "above 2; infinity is Gaussian noise"),
            ("joint_rate", 0 < self.joint_rate <= 1000, "above 0 and at most 1000 Hz"),
            ("jitter", 0 <= self.jitter < 0.001, "from 0 to under 0.001 s"),
        ):
            if not valid:
                raise SettingsError(
                    f"An installation's {name} is {getattr(self, name)!r}. Make it {expected}."
                )

    @classmethod
    def of(cls, settings: Settings) -> "Installation":
        """A worn arm, mounted as the settings say, whose driver gives every millisecond with velocities."""
        return replace(
            cls.worn(settings.seed),
            sensor_xyz=settings.wrench_sensor.xyz,
            sensor_rpy=settings.wrench_sensor.rpy,
            gravity=settings.gravity,
            joint_rate=1000.0,
            has_velocity=True,
            jitter=0.0,
            stale=0.0,
            lost=0.0,
        )

    @classmethod
    def worn(cls, seed: int) -> "Installation":
        """A random arm. Most sizes are uniform in their logarithm, so few are at their worst at once."""
        rng = np.random.default_rng([seed, 3])

        def between(least: float, most: float) -> float:
            return float(least * (most / least) ** rng.random())

        def sometimes(chance: float, value: float) -> float:
            return value if rng.random() < chance else 0.0

        force_noise, force_bias, force_wander = between(0.05, 0.5), between(0.5, 10), between(0.1, 1.5)
        return cls(
            tilt=math.radians(between(0.05, 1)),
            mounting_error=(between(0.0003, 0.004), math.radians(between(0.05, 1))),
            mass_scale=1 + (1 if rng.random() < 0.6 else -1) * between(0.01, 0.25),
            mass_error=between(0.02, 0.1),
            centre_error=between(0.001, 0.015),
            inertia_error=between(0.05, 0.4),
            wrist_share=between(0.35, 0.8),
            stiffness=between(10000, 30000),
            damping=between(0.0006, 0.0025),
            gear_error=between(1e-6, 2e-5),
            servo_stiffness=between(400, 4000) if rng.random() < 0.5 else between(30000, 300000),
            friction=between(0.2, 0.9),
            friction_shape=FRICTION_SHAPES[rng.integers(len(FRICTION_SHAPES))],
            presliding=between(0.0001, 0.005),
            friction_speed=between(0.002, 0.05),
            relaxation=between(0.1, 5),
            viscous_friction=between(0.03, 0.6),
            load_friction=between(0.0005, 0.008),
            noise=(force_noise, force_noise * between(0.03, 0.12), between(0.02, 0.1)),
            tails=between(3, 12),
            bias=(force_bias, force_bias * between(0.03, 0.15), between(0.1, 0.7)),
            wander=(force_wander, force_wander * between(0.03, 0.1), between(0.02, 0.2)),
            wander_period=between(200, 2000),
            velocity_noise=between(0.0003, 0.003),
            has_velocity=rng.random() < 0.7,
            encoder_step=between(1e-7, 2e-5),
            encoder_offset=between(0.0001, 0.001),
            torque_step=between(0.001, 0.02),
            torque_gain_error=between(0.004, 0.02),
            torque_crosstalk=between(0.0005, 0.006),
            torque_ripple=between(0.02, 0.3),
            torque_swell=between(0.02, 0.3),
            wrench_gain_error=between(0.002, 0.01),
            wrench_crosstalk=between(0.001, 0.006),
            tared=rng.random() < 0.5,
            joint_rate=float(rng.choice([80, 100, 200, 250, 500, 1000, 1000, 1000])),
            wrench_every=int(rng.choice([1, 2, 4, 8])),
            effort_lag=sometimes(0.5, between(0.0003, 0.002)),
            effort_smoothing=sometimes(0.5, between(0.0005, 0.003)),
            velocity_smoothing=sometimes(0.5, between(0.0005, 0.003)),
            wrench_lag=between(0.0005, 0.005),
            jitter=sometimes(0.3, between(0.00005, 0.0008)),
            stale=sometimes(0.2, between(0.02, 0.5)),
            lost=sometimes(0.2, between(0.001, 0.02)),
            seed=seed,
        )

    def stream(self, effect: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, *effect.encode()])

    def taper(self, joints: int) -> Array:
        """From 1 at the first joint to `wrist_share` at the last."""
        return np.geomspace(1, self.wrist_share, joints)

    def gear_orders(self, joints: int) -> Array:
        """Twice each gear's ratio: how often a strain-wave gear's errors repeat in a turn of its joint."""
        return 2.0 * self.stream("gears").choice([80, 100, 120, 160], joints)

    def deviates(self, joints: int) -> tuple[Array, Array, Array]:
        """Standard normal numbers for each body's mass, and each channel's bias and drift."""
        rng = np.random.default_rng([self.seed, 0])
        return rng.normal(size=joints + 1), rng.normal(size=6 + joints), rng.normal(size=6 + joints)


IDEAL = Installation()
ROUGH = Installation(mass_error=0.05, bias=(2.0, 0.3, 0.3), drift=(0.01, 0.001, 0.001), wrench_every=2)
WORN = replace(ROUGH, friction=0.2, presliding=0.005, stiffness=20000.0)
"""Only slightly: `Installation.worn` draws arms that are as awkward as real ones."""
