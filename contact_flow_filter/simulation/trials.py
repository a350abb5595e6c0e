"""Random trials of a scenario: the commanded motion, and the contacts on the way."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from contact_flow_filter.errors import RobotError
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.grip import Grip
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.simulation.picking import HANDLING, handled
from contact_flow_filter.simulation.scenarios import (
    PERIOD,
    Push,
    Scenario,
    Trial,
    draw_faces,
    draw_point,
    draw_push,
    smooth_step,
    ticks,
    waves,
)
from contact_flow_filter.simulation.work import FASTEST, QUICKEST_STOP, between, cruise, work
from contact_flow_filter.values import Array

_FIRST_BODY = 3
_TRIES = 2000
_RUN_UP = (0.3, 0.2)  # [s] to gather speed, then at that speed, before a bump
_HAND = 0.1  # [m] A hand covers the surface this far from where it meets a link.
_TWISTS = (0.7, 2.0)  # [N·m]
_WORKING_END = 0.05  # [m]
_LIFT, _CARRY = 0.08, 0.8  # [m] of a load; [rad] of each joint, at most
_YIELDING = 0.02  # [rad/s for each N·m]


def trials(
    arm: Arm, surface: Surface, scenario: Scenario, rng: np.random.Generator, pose: Array
) -> Iterator[Trial]:
    """Endless, from `pose`. Each trial starts and ends at rest, where the next one starts."""
    moving = ticks(scenario.move) / (scenario.move or 1.0)
    while True:
        for _ in range(_TRIES):
            goal = draw_pose(arm, rng) if scenario.move else pose
            if stay := _KINDS[scenario.kind](arm, surface, scenario, goal, rng):
                break
        else:
            raise RobotError(
                f"No contact on '{arm.name}' has a lever of {scenario.lever} m. Choose another scenario."
            )
        move = pose + (stay.positions[0] - pose) * smooth_step(moving)
        pushes = [push._replace(start=len(move) + push.start) for push in stay.pushes]
        yield Trial(np.vstack([move, stay.positions]), pushes, stay.hold and stay.hold.after(len(move)))
        pose = goal if scenario.kind in ("pushes", "wipe") else stay.positions[-1]


def draw_pose(arm: Arm, rng: np.random.Generator) -> Array:
    middle, reach = _range(arm)
    return np.array(middle + reach * rng.uniform(-1, 1, len(middle)))


def _range(arm: Arm) -> tuple[Array, Array]:
    return (arm.lower + arm.upper) / 2, 0.75 * np.minimum((arm.upper - arm.lower) / 2, 3.0)


def _pushes(
    arm: Arm, surface: Surface, scenario: Scenario, pose: Array, rng: np.random.Generator
) -> Trial | None:
    """None if a contact has too little lever. So it is for the other kinds."""
    times = ticks(scenario.length)
    fade = smooth_step(times / 0.5) * smooth_step((scenario.length - times) / 0.5)
    sway = 0.12 * fade * waves(times, len(pose), 0.2, 0.6, rng) * scenario.varying
    faces, pushes = draw_faces(surface, len(scenario.pushes), rng, scenario.same_link), []
    if scenario.kind == "wipe":
        faces[0] = rng.choice(_far_end(arm, surface))
        if surface.bodies[faces[1:]].max(initial=0) >= min(arm.joint_count, surface.bodies[faces[0]]):
            return None
    levered = faces[1:] if scenario.kind == "wipe" else faces
    if not all(_has_lever(arm, surface, scenario, pose, face, surface.normals[[face]]) for face in levered):
        return None
    for face, (on, off) in zip(faces, scenario.pushes, strict=True):
        pushes.append(
            Push(round(on / PERIOD) + 1, *draw_push(arm, surface, scenario, face, off - on, pose, rng))
        )
        if face in levered and not _has_lever(arm, surface, scenario, pose, face, pushes[-1].forces[::100]):
            return None
    return Trial(pose + sway, pushes)


def _far_end(arm: Arm, surface: Surface) -> Array:
    """The faces with which the hand meets its work: the farthest from the wrist, that look away from it."""
    faces = np.flatnonzero(surface.bodies == surface.bodies[-1])
    centres, axis = surface.centres[faces], _grip(arm).axis
    ahead = surface.normals[faces] @ axis > 0.5
    return faces[ahead & (centres @ axis > (centres[ahead] @ axis).max() - _WORKING_END)]


def _creep(
    arm: Arm, surface: Surface, scenario: Scenario, pose: Array, rng: np.random.Generator
) -> Trial | None:
    if not (brief := _pushes(arm, surface, scenario, pose, rng)):
        return None
    (push,), (on, off) = brief.pushes, scenario.pushes[0]
    force = push.forces[len(push.forces) // 2]
    building = float(np.linalg.norm(force)) / between(0.2, 5.0, rng)
    times = ticks(building + off - on)[1:]
    share = np.minimum(np.minimum(times / building, (building + off - on - times) / scenario.ramp), 1)
    rows = np.zeros(len(times), int)
    travel = cruise(0.5, building + scenario.length - 1.0, 0.5)
    speed = min(between(0.002, 0.03, rng), 0.3 / travel[-1, 0]) * rng.integers(2)
    positions = pose + travel * speed * rng.uniform(-1, 1, len(pose))
    return Trial(positions, [Push(push.start, push.faces[rows], push.points[rows], share * force)])


def _bump(
    arm: Arm, surface: Surface, scenario: Scenario, pose: Array, rng: np.random.Generator
) -> Trial | None:
    (face,), (on, off) = draw_faces(surface, 1, rng), scenario.pushes[0]
    if scenario.kind == "wall":
        face = rng.choice(np.flatnonzero(surface.bodies == surface.bodies[-1]))
    speed, force, stop = (
        rng.uniform(0.03, 0.3),
        rng.uniform(*scenario.forces),
        QUICKEST_STOP * between(1, 2, rng),
    )
    dent = max(force / between(1000, 8000, rng), speed * (0.01 + stop / 2))
    travel = speed * cruise(_RUN_UP[0], _RUN_UP[1] + dent / speed - stop / 2, stop)

    # The joints move in a straight line, which takes the spot along its normal as it meets the ball.
    jacobian, normal = _jacobian(arm, surface, pose, face), surface.normals[face]
    rates = np.linalg.solve(jacobian.T @ jacobian + 0.01 * np.eye(len(pose)), jacobian.T @ normal)
    rates /= max(normal @ jacobian @ rates, 1e-9)
    start = pose - rates * speed * (_RUN_UP[0] / 2 + _RUN_UP[1])
    end = start + rates * travel[-1]
    if (
        not _has_lever(arm, surface, scenario, pose, face, normal[None])
        or np.linalg.norm(jacobian @ rates) > 1.1
        or speed * abs(rates).max() > FASTEST * stop / 0.2
        or np.any((np.minimum(start, end) < arm.lower) | (np.maximum(start, end) > arm.upper))
    ):
        return None
    times, waiting = ticks(scenario.length), on - sum(_RUN_UP)
    gone = travel[np.clip(np.arange(len(times)) - round(waiting / PERIOD), 0, len(travel) - 1)]
    gone = gone * (1 - smooth_step((times - off) / (0.8 * (scenario.length - off))))
    count = len(times) - round(on / PERIOD)
    point = np.tile(draw_point(surface, face, rng), (count, 1))
    ball = Push(round(on / PERIOD), np.full(count, face), point, 0 * point, force / dent)
    return Trial(start + rates * gone, [ball])


def _guide(
    arm: Arm, surface: Surface, scenario: Scenario, pose: Array, rng: np.random.Generator
) -> Trial | None:
    (face,), (on, off) = draw_faces(surface, 1, rng), scenario.pushes[0]
    body, start, times = surface.bodies[face], round(on / PERIOD) + 1, ticks(off - on)[1:]
    if body < min(_FIRST_BODY, arm.joint_count - 1):
        return None
    own = surface.centres[surface.bodies == body].astype(float)
    point = own[np.linalg.norm(own - surface.centres[face], axis=1) < _HAND].mean(axis=0)
    share = smooth_step(np.minimum(times, off - on - times) / scenario.ramp)

    def wandering(sizes: tuple[float, float]) -> Array:
        ways = 0.7 * rng.normal(size=3) + waves(times, 3, 0.1, 0.6, rng)
        size = rng.uniform(*sizes) * (1 + 0.3 * waves(times, 1, 0.3, 1.2, rng))
        return np.array(share * size * ways / np.sqrt(np.sum(ways**2, axis=1, keepdims=True) + 0.1))

    forces, moments = wandering(scenario.forces), wandering(_TWISTS)
    screws = _screws(arm, pose, body, point)
    speeds = np.zeros((len(ticks(scenario.length)), len(pose)))
    speeds[start : start + len(times)] = _YIELDING * (forces @ screws[0] + moments @ screws[1])
    positions = pose + PERIOD * np.cumsum(speeds, axis=0)
    if np.any((positions < arm.lower) | (positions > arm.upper)):
        return None
    hand = Push(start, np.full(len(times), face), np.tile(point, (len(times), 1)), forces, moments=moments)
    return Trial(positions, [hand])


def _pick(
    arm: Arm, surface: Surface, scenario: Scenario, pose: Array, rng: np.random.Generator
) -> Trial | None:
    times, rest = ticks(scenario.length), round(HANDLING / PERIOD)
    if scenario.kind == "wall":
        carrying = _bump(arm, surface, replace(scenario, length=scenario.length - HANDLING), pose, rng)
        if not carrying or surface.normals[carrying.pushes[0].faces[0]] @ _grip(arm).axis < -0.1:
            return None
        positions = np.pad(carrying.positions, ((0, rest), (0, 0)), "edge")
    else:
        if not (carrying := _pushes(arm, surface, scenario, pose, rng)):
            return None
        way = _CARRY * rng.uniform(-1, 1, len(pose))
        positions = pose + way * (smooth_step((times - HANDLING) / (scenario.length - 2 * HANDLING)) - 0.5)
    lifts = np.array([_lift(arm, end) for end in positions[[0, -1]]])
    trial = handled(arm, surface, _grip(arm), Trial(positions, carrying.pushes), lifts, rng)
    inside = np.all((arm.lower <= trial.positions) & (trial.positions <= arm.upper))
    return trial if inside and abs(lifts).max() < _CARRY else None


def _lift(arm: Arm, pose: Array) -> Array:
    """The joints' travel that raises the hand by `_LIFT`."""
    body = arm.joint_count
    jacobian, up = (
        _screws(arm, pose, body, _grip(arm).point({}))[0],
        body_poses(*arm.chain, pose)[body, 2, :3],
    )
    return np.array(_LIFT * np.linalg.solve(jacobian.T @ jacobian + 1e-3 * np.eye(body), jacobian.T @ up))


_grip = lru_cache(1)(Grip)


def _work(arm: Arm, surface: Surface, scenario: Scenario, pose: Array, rng: np.random.Generator) -> Trial:
    middle, reach = _range(arm)
    return Trial(work(pose, middle - reach, middle + reach, scenario.length, rng), [])


_KINDS: dict[str, Callable[[Arm, Surface, Scenario, Array, np.random.Generator], Trial | None]] = {
    "pushes": _pushes,
    "wipe": _pushes,
    "bump": _bump,
    "creep": _creep,
    "guide": _guide,
    "pick": _pick,
    "wall": _pick,
    "work": _work,
}


def _has_lever(arm: Arm, surface: Surface, scenario: Scenario, pose: Array, face: int, forces: Array) -> bool:
    if not scenario.lever:
        return True
    if surface.bodies[face] < min(_FIRST_BODY, arm.joint_count - 1):
        return False
    torques = abs(forces @ _jacobian(arm, surface, pose, face)).max(axis=1)
    return bool(np.all(torques >= scenario.lever * np.linalg.norm(forces, axis=1)))


def _jacobian(arm: Arm, surface: Surface, pose: Array, face: int) -> Array:
    """The face's velocity in its body's frame, for each joint's; (3, joints)."""
    return np.array(_screws(arm, pose, surface.bodies[face], surface.centres[face])[0])


def _screws(arm: Arm, pose: Array, body: int, point: Array) -> Array:
    """The same for any point of a body, and then the body's angular velocity; (2, 3, joints)."""
    poses = body_poses(*arm.chain, pose)
    joints = (np.linalg.inv(poses[body]) @ poses[1 : len(pose) + 1])[:, :3]
    linear, angular = np.einsum("jab,jkb->kja", joints[..., :3], arm.chain.twists.reshape(-1, 2, 3))
    velocities = linear + np.cross(angular, point - joints[..., 3])
    return np.array(np.stack([velocities.T, angular.T]) * (np.arange(arm.joint_count) < body))
