"""What happens to the simulated arm: random trials of a move to a new pose, then pushes."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.robot.surface import SPACING, Surface, snap
from contact_flow_filter.values import Array

PERIOD = 0.001
FRICTION = 0.5


@dataclass(frozen=True)
class Scenario:
    pushes: tuple[tuple[float, float], ...]
    """When each push starts and ends, counted from the end of the move [s]."""
    length: float
    """From the end of the move to the end of the trial [s]."""
    move: float = 2.0
    ramp: float = 0.02
    forces: tuple[float, float] = (10.0, 25.0)
    varying: bool = False
    """Whether the arm sways, and the forces change in size and direction."""
    same_link: bool = False
    sliding_speed: float = 0.0
    kind: Literal["pushes", "bump", "creep", "guide", "wipe", "pick", "wall", "work"] = "pushes"
    """In a `bump`, the arm meets a ball as the one push starts, and backs away as it ends. In a `creep`, the
    push first builds up slowly, which makes the trial longer. In a `guide`, a hand round a link pulls and
    twists it, and the arm yields. In a `wipe`, the first push is on the far end of the hand, and the others
    on the arm. In a `pick`, a load is gripped, lifted, carried and set down; in a `wall`, it meets a ball on
    the way, as in a `bump`. `work` is varied motion with no push."""
    lever: float = 0.0
    """If set, contacts are on link 3 or beyond, with at least this lever about some joint [m]."""


_STEADY = Scenario(pushes=((0.5, 3.5), (1.5, 2.5)), length=4.0)
_PICK = Scenario(pushes=((3.2, 4.2),), length=7.0, ramp=0.1, varying=True, kind="pick", lever=0.2)
SCENARIOS = {
    "steady": _STEADY,
    "moving": replace(_STEADY, varying=True),
    "together": Scenario(pushes=((0.5, 2.0), (0.5, 2.0)), length=2.5, varying=True),
    "triple": Scenario(pushes=((0.5, 3.5), (1.5, 4.5), (2.5, 5.5)), length=6.0),
    "same-link": replace(_STEADY, varying=True, same_link=True),
    "sliding": Scenario(pushes=((0.5, 2.5),), length=3.0, sliding_speed=0.1),
    "light": replace(_STEADY, varying=True, forces=(3.0, 10.0)),
    "heavy": replace(_STEADY, varying=True, forces=(25.0, 100.0)),
    "gentle": replace(_STEADY, varying=True, ramp=0.3),
    "free": Scenario(pushes=(), length=0.5, varying=True),
    "touch": Scenario(pushes=((0.5, 2.5),), length=3.0, ramp=0.1, varying=True, lever=0.2),
    "two": replace(_STEADY, ramp=0.1, varying=True, lever=0.2),
    "bump": Scenario(pushes=((1.0, 2.5),), length=4.0, forces=(20.0, 60.0), kind="bump", lever=0.2),
    "creep": Scenario(
        pushes=((1.0, 2.0),), length=3.0, ramp=0.1, forces=(15.0, 25.0), kind="creep", lever=0.2
    ),
    "guide": Scenario(pushes=((0.5, 3.0),), length=3.5, ramp=0.2, kind="guide"),
    "wipe": replace(_STEADY, ramp=0.1, varying=True, kind="wipe", lever=0.2),
    "pick": _PICK,
    "pick-lift": replace(_PICK, pushes=((1.1, 1.9),)),
    "pick-wall": replace(_PICK, pushes=((3.0, 3.8),), forces=(20.0, 60.0), kind="wall"),
    "work": Scenario(pushes=(), length=60.0, move=0.0, kind="work"),
}


class Push(NamedTuple):
    """One row for each sample that it lasts, in the body of that row's face."""

    start: int
    faces: Array
    points: Array
    forces: Array
    stiffness: float = 0.0
    """If set, a ball of this stiffness [N/m] lies against the point at the start, and gives the force."""
    moments: Array | None = None
    """About the points, if it is a grasp."""


class Hold(NamedTuple):
    """A load in the hand, with a row for each sample."""

    masses: Array
    """What the hand bears of it [kg]; its support bears the rest."""
    centre: Array
    """In the last body."""
    side: float
    """It is a cube of this size [m]."""
    fingers: dict[str, Array]
    """The positions of the joints that drive them."""
    cues: Array
    """Whether a program would now call `expect_payload`, as it must if there are no fingers."""

    def after(self, count: int) -> "Hold":
        """With so many samples before it."""
        masses, cues = (np.pad(column, (count, 0)) for column in (self.masses, self.cues))
        fingers = {name: np.pad(column, (count, 0), "edge") for name, column in self.fingers.items()}
        return self._replace(masses=masses, fingers=fingers, cues=cues)


class Trial(NamedTuple):
    positions: Array
    """The commanded joint positions, for each sample."""
    pushes: list[Push]
    hold: Hold | None = None


def draw_faces(surface: Surface, count: int, rng: np.random.Generator, same_link: bool = False) -> Array:
    """Uniform over the moving links: each on a link of its own, or all on one and 5 cm apart."""
    while True:
        faces = rng.integers(surface.starts[1], len(surface.bodies), count)
        if len(set(surface.bodies[faces])) != (1 if same_link else count):
            continue
        if not same_link or np.linalg.norm(np.diff(surface.centres[faces], axis=0), axis=1).min() > 0.05:
            return faces


def draw_point(surface: Surface, face: int, rng: np.random.Generator) -> Array:
    across = np.cross(surface.normals[face], rng.normal(size=3))
    radius = SPACING / 2 * np.sqrt(rng.random())
    return np.array(surface.centres[face] + radius * across / np.linalg.norm(across))


def draw_slant(normal: Array, rng: np.random.Generator) -> Array:
    """The tangential part of a direction that is uniform in the friction cone, for a normal part of 1."""
    across = np.cross(normal, rng.normal(size=3))
    return np.array(np.tan(np.arctan(FRICTION) * np.sqrt(rng.random())) * across / np.linalg.norm(across))


def draw_push(
    arm: Arm,
    surface: Surface,
    scenario: Scenario,
    face: int,
    length: float,
    pose: Array,
    rng: np.random.Generator,
) -> tuple[Array, Array, Array]:
    """The faces, points and forces of a `Push`."""
    times = ticks(length)[1:]
    point = draw_point(surface, face, rng)
    faces, points = np.full(len(times), face), np.tile(point, (len(times), 1))
    normals = surface.normals[faces].astype(float)
    slants = np.tile(draw_slant(normals[0], rng), (len(times), 1))
    sizes = rng.uniform(*scenario.forces) * np.minimum(np.minimum(times, length - times) / scenario.ramp, 1)
    if scenario.sliding_speed:
        poses = body_poses(*arm.chain, pose)
        faces, points, normals, headings = _slide(
            surface, poses, face, len(times), scenario.sliding_speed, rng
        )
        slants = 0.3 * headings
    if scenario.varying:
        sizes = sizes * (1 + 0.3 * waves(times, 1, 0.3, 1.2, rng))
        slants = 0.7 * slants + 0.2 * np.cross(normals, waves(times, 3, 0.3, 1.2, rng))
        slants /= np.maximum(np.linalg.norm(slants, axis=1, keepdims=True) / FRICTION, 1)
    directions = slants - normals
    return faces, points, sizes * directions / np.linalg.norm(directions, axis=1, keepdims=True)


def _slide(
    surface: Surface, poses: Array, face: int, count: int, speed: float, rng: np.random.Generator
) -> tuple[Array, Array, Array, Array]:
    """A straight stroke over the posed arm, from link to link: faces, points, normals and headings."""
    bodies = np.unique(surface.bodies[surface.starts[1] :]).astype(np.int64)
    rotations, origins = poses[:, :3, :3], poses[:, :3, 3]
    body = surface.bodies[face]
    point = rotations[body] @ surface.centres[face] + origins[body]
    normal, heading = rotations[body] @ surface.normals[face], rng.normal(size=3)
    faces, rows = np.empty(count, np.int64), np.empty((count, 3, 3))
    for i in range(count):
        heading = heading - normal * (normal @ heading)
        heading /= np.linalg.norm(heading)
        point = point + speed * PERIOD * heading
        local = np.einsum("bij,bi->bj", rotations[bodies], point - origins[bodies])
        near, snapped = snap(surface, bodies, local)
        nearest = np.argmin(np.linalg.norm(snapped - local, axis=1))
        faces[i], body = near[nearest], bodies[nearest]
        # A finger pad is soft: it follows the surface over a few millimetres, not over every face.
        point += 0.1 * rotations[body] @ (snapped - local)[nearest]
        normal = normal + 0.03 * rotations[body] @ surface.normals[faces[i]]
        normal /= np.linalg.norm(normal)
        rows[i] = point, normal, heading
    rows[:, 1:] = uniform_filter1d(rows[:, 1:], 61, axis=0)
    rows[:, 0] -= origins[surface.bodies[faces]]
    points, normals, headings = np.einsum("tij,tki->ktj", rotations[surface.bodies[faces]], rows)
    return faces, points, normals, headings


def ticks(length: float) -> Array:
    """A column with the time of each step."""
    return np.arange(round(length / PERIOD))[:, None] * PERIOD


def smooth_step(share: Array) -> Array:
    share = np.clip(share, 0, 1)
    return np.array(share**3 * (10 - 15 * share + 6 * share**2))


def waves(times: Array, count: int, slowest: float, fastest: float, rng: np.random.Generator) -> Array:
    return np.array(np.sin(2 * np.pi * (rng.uniform(slowest, fastest, count) * times + rng.random(count))))
