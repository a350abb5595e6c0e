"""The values that pass between the layers. docs/frames.md fixes their frames and signs."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

WRENCH = 6
"""Numbers in a wrench: the force, then the moment."""

GRIP = 0.1
"""[m] A hand's breadth: the lever at which a grasp's moment counts as a force."""

Kind = Literal["push", "grasp"]
"""A push is a force into the surface at a point. A grasp is any force and moment on one link."""


class Observation(NamedTuple):
    """What the observer tells the filter about one joint sample."""

    time: float
    """The joint sample's stamp [s]."""
    position: Array
    """Joint positions at that stamp [rad or m]."""
    lagged_position: Array
    """Joint positions, delayed as much as the residual."""
    residual: Array
    """What contacts add to each measured channel, in the order of `robot.channels.channels_of`."""
    noise: "Noise"
    touched: bool
    """Whether the residual is more than noise and model error explain."""
    load: Array | None = None
    """While touched, the centre of a load that the hand has picked up, in the last joint's child link [m]."""


class Noise(NamedTuple):
    """How far to trust a residual. It changes slowly: successive observations share one object."""

    sensor: Array
    """Covariance of the part that averages out."""
    model: Array
    """Covariance of the part that persists: model error, bias and drift."""
    correlation_time: float
    """The sensor part gives one independent sample in this time [s]."""


@dataclass(frozen=True)
class Fault:
    """Why the estimator cannot know what touches the arm. It cannot be mistaken for an empty list."""

    name: str
    """Short and fixed, for programs."""
    message: str
    """The cause and the remedy, for people."""

    @property
    def passing(self) -> bool:
        """Whether it ends by itself within a moment, and calls for no action."""
        return self.name in ("zeroing", "settling", "bias_step")


class Contact(NamedTuple):
    """One contact, in the URDF's root link."""

    id: int
    """Kept for the contact's life, and never used again."""
    link: str
    position: Array
    """[m] On the surface; for a grasp, inside the link."""
    force: Array
    """The force on the robot [N]."""
    normal: Array
    """The surface's outward unit normal."""
    covariance: Array
    """Second moment of the whole belief about `position` [m²], 3 by 3."""
    probability: float
    """That the contact is within 2 cm of `position`."""
    point_in_link: Array | None = None
    """`position` in the frame of `link` [m]. `ContactEstimator` always gives it."""
    kind: Kind = "push"
    moment: Array = np.broadcast_to(0.0, 3)
    """On the robot, about `position` [N·m]. A push has none."""

    @property
    def strength(self) -> float:
        """The size of the force, with a grasp's moment counted in at a lever of 0.1 m [N]."""
        return math.hypot(*self.force.tolist(), math.hypot(*self.moment.tolist()) / GRIP)


class Belief(NamedTuple):
    """Equally weighted samples of where the contacts may be, in the URDF's root link."""

    ids: NDArray[np.int64]
    """The contact that each sample belongs to."""
    positions: Array
