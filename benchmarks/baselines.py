"""The filters that ours is measured against. All get the same observer, whitening and surface."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from benchmarks.common import channels_in
from benchmarks.geodesics import with_geodesic_tables
from benchmarks.point_particles import geodesic_steps, qp_errors
from contact_flow_filter.filter.likelihood import Measurement, whitened
from contact_flow_filter.filter.proposals import Request
from contact_flow_filter.flow.model import FlowSampler
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.channels import Channels
from contact_flow_filter.robot.kinematics import body_poses, in_root
from contact_flow_filter.robot.surface import Surface, snap
from contact_flow_filter.values import Array, Belief, Contact, Observation

PARTICLES = 100
_SAMPLER_PERIOD = 3  # steps, about the paper's 2.57 ms
_DUALS = 50  # pairs in each call


@dataclass(frozen=True)
class Tuning:
    """What the sources leave open."""

    alpha: float = 0.3
    """Weight = exp(-alpha * QP error)."""
    sigma: float = 0.004
    """Of the motion model [m]."""
    threshold: float = 60.0
    """Of the QP error."""
    patience: int = 15
    """Steps for which a condition must hold before a set is added."""
    friction: float = 0.8
    exploration: int = 20
    """Random particles in each step, for MCP-EP."""


class Set(NamedTuple):
    id: int
    faces: Array
    points: Array
    """The best particle is first."""


class PointFilter:
    """CPF: Gaussian steps projected onto the link, and sets managed by a threshold on the QP error."""

    def __init__(
        self, arm: Arm, surface: Surface, tuning: Tuning, sampler: FlowSampler | None, most: int, seed: int
    ) -> None:
        self.arm, self.surface, self.tuning, self.sampler, self.most = arm, surface, tuning, sampler, most
        self.rng, self.links = np.random.default_rng(seed), list(arm.links)
        self.sets: list[Set] = []
        self.channels: Channels | None = None
        self.steps = self.unexplained = 0

    def step(self, observation: Observation) -> list[Contact]:
        if not observation.touched:
            self.sets = []
            return []
        self.steps += 1
        self.channels = self.channels or channels_in(self.arm, observation)
        lagged = body_poses(*self.arm.chain, observation.lagged_position)
        measurement = whitened(self.channels, lagged, observation.residual, sum(observation.noise[:2]))
        self.look(observation, measurement)
        self.sets = self.sets or [self.new_set()]
        for k, own in enumerate(self.sets):
            faces, points, prior = self.propose(k, own, measurement)
            errors, _ = self.errors(faces, points, self.sets[:k] + self.sets[k + 1 :], measurement)
            weights = prior - self.tuning.alpha * errors
            cumulative = np.cumsum(np.exp(weights - weights.max()))
            chosen = np.searchsorted(
                cumulative, (np.arange(PARTICLES) + self.rng.random()) * cumulative[-1] / PARTICLES
            )
            chosen[0] = weights.argmax()
            self.sets[k] = Set(own.id, faces[chosen], points[chosen])
        error, forces = self.best(self.sets, measurement)
        self.poses = body_poses(*self.arm.chain, observation.position)
        contacts = [self.contact(own, force) for own, force in zip(self.sets, forces, strict=True)]
        self.shown = list(self.sets)
        self.manage(error, measurement)
        return contacts

    def belief(self) -> Belief:
        places = [in_root(self.poses, self.surface.bodies[own.faces], own.points) for own in self.shown]
        return Belief(np.repeat([own.id for own in self.shown], PARTICLES), np.vstack(places))

    def look(self, observation: Observation, measurement: Measurement) -> None:
        """Whatever comes before the particles move."""

    def propose(self, k: int, own: Set, measurement: Measurement) -> tuple[Array, Array, Array]:
        """Faces, points, and log-weights before the measurement."""
        moved = own.points + self.rng.normal(0, self.tuning.sigma, own.points.shape)
        return *snap(self.surface, self.surface.bodies[own.faces].astype(np.int64), moved), np.zeros(
            PARTICLES
        )

    def manage(self, error: float, measurement: Measurement) -> None:
        self.unexplained = self.unexplained + 1 if error > self.tuning.threshold and self.may_add() else 0
        if self.unexplained > self.tuning.patience and len(self.sets) < self.most:
            self.sets.append(self.new_set())
            self.unexplained = 0
        elif len(self.sets) > 1:
            without = [
                self.best(self.sets[:k] + self.sets[k + 1 :], measurement)[0]
                if self.may_remove(k)
                else np.inf
                for k in range(len(self.sets))
            ]
            if min(without) < self.tuning.threshold / 2:
                del self.sets[int(np.argmin(without))]

    def may_add(self) -> bool:
        return True

    def may_remove(self, k: int) -> bool:
        return True

    def new_set(self) -> Set:
        return Set(self.steps, *self.anywhere(PARTICLES))

    def anywhere(self, count: int) -> tuple[Array, Array]:
        faces = self.rng.integers(self.surface.starts[1], len(self.surface.bodies), count)
        return faces, self.surface.centres[faces].astype(float)

    def errors(
        self, faces: Array, points: Array, others: list[Set], measurement: Measurement
    ) -> tuple[Array, Array]:
        fixed = (
            np.array([own.faces[0] for own in others], np.int64),
            np.reshape([own.points[0] for own in others], (-1, 3)),
        )
        return qp_errors(faces, points, *fixed, measurement, self.surface, self.tuning.friction)

    def best(self, sets: list[Set], measurement: Measurement) -> tuple[float, Array]:
        errors, forces = self.errors(sets[0].faces[:1], sets[0].points[:1], sets[1:], measurement)
        return errors[0], forces[0]

    def contact(self, own: Set, force: Array) -> Contact:
        face, pose = own.faces[0], self.poses[self.surface.bodies[own.faces[0]]]
        point, normal = pose[:3, :3] @ own.points[0] + pose[:3, 3], pose[:3, :3] @ self.surface.normals[face]
        return Contact(
            own.id,
            self.links[self.surface.links[face]],
            point,
            pose[:3, :3] @ force,
            normal,
            np.zeros((3, 3)),
            np.nan,
        )


class MeshFilter(PointFilter):
    """MCP-EP: steps from face to face by the geodesic tables, and random exploration particles."""

    def __init__(self, arm: Arm, surface: Surface, *arguments: Any, **named: Any) -> None:
        super().__init__(arm, with_geodesic_tables(surface), *arguments, **named)

    def propose(self, k: int, own: Set, measurement: Measurement) -> tuple[Array, Array, Array]:
        faces = own.faces.copy()
        geodesic_steps(
            faces, self.rng.rayleigh(self.tuning.sigma, PARTICLES), self.rng.random(PARTICLES), self.surface
        )
        more, prior = self.more(k, own, measurement)
        faces = np.concatenate([faces, more])
        return faces, self.surface.centres[faces].astype(float), np.concatenate([np.zeros(PARTICLES), prior])

    def more(self, k: int, own: Set, measurement: Measurement) -> tuple[Array, Array]:
        return self.anywhere(self.tuning.exploration)[0], np.zeros(self.tuning.exploration)


class PaperFilter(MeshFilter):
    """ContactFlowFilter as published: raw flow samples for the whole residual, and flow-guided management."""

    def look(self, observation: Observation, measurement: Measurement) -> None:
        self.fresh = not self.sets or self.steps % _SAMPLER_PERIOD == 0
        if self.fresh:
            request = Request(
                self.channels, measurement.poses, observation.residual, sum(observation.noise[:2]), True
            )
            self.duals, points = self.sampler.draw(request, measurement, 1.0, _DUALS)
            self.duals = snap(
                self.surface, self.surface.bodies[self.duals.ravel()].astype(np.int64), points.reshape(-1, 3)
            )[0].reshape(-1, 2)
            self.places = in_root(measurement.poses, self.surface.bodies[self.duals], points)
            self.spread = np.median(np.linalg.norm(self.places[:, 0] - self.places[:, 1], axis=1))
        if self.fresh and self.sets:
            self.allocate(measurement)

    def allocate(self, measurement: Measurement) -> None:
        previous = [
            in_root(measurement.poses, self.surface.bodies[own.faces[::10]], own.points[::10])
            for own in self.sets
        ]
        self.distances = np.linalg.norm(self.places.reshape(-1, 1, 1, 3) - np.array(previous), axis=3).min(
            axis=2
        )
        self.owners = self.distances.argmin(axis=1)

    def more(self, k: int, own: Set, measurement: Measurement) -> tuple[Array, Array]:
        if not self.fresh or own.id == self.steps or k >= self.distances.shape[1]:
            return np.zeros(0, np.int64), np.zeros(0)
        # The motion model's density, with a floor: without one, no dual particle could ever rescue a set.
        mine = self.owners == k
        return self.duals.ravel()[mine], -np.minimum(
            (self.distances[mine, k] / self.tuning.sigma) ** 2 / 2, 5.0
        )

    def new_set(self) -> Set:
        faces = self.duals.ravel()
        if self.sets:  # from each pair, the point that the present set does not claim
            far = self.distances.min(axis=1).reshape(-1, 2).argmax(axis=1)
            faces = np.tile(self.duals[np.arange(_DUALS), far], 2)
        else:
            self.distances, self.owners = np.zeros((2 * _DUALS, 1)), np.zeros(2 * _DUALS, int)
        return Set(self.steps, faces, self.surface.centres[faces].astype(float))

    def may_add(self) -> bool:
        return bool(self.spread > self.tuning.sigma)

    def may_remove(self, k: int) -> bool:
        return k < self.distances.shape[1] and np.mean(self.owners == k) < 0.15


class DualOnly(PaperFilter):
    """The flow's samples alone, weighed by the QP, with no memory. The count is what most samples say."""

    def look(self, observation: Observation, measurement: Measurement) -> None:
        super().look(observation, measurement)
        if self.fresh:
            pairs = self.duals[:, 0] != self.duals[:, 1]
            count = 1 + (pairs.mean() > 0.5)
            rows = np.resize(self.duals[pairs == (count == 2)], (PARTICLES, 2))
            self.sets = [
                Set(k, rows[:, k].copy(), self.surface.centres[rows[:, k]].astype(float))
                for k in range(count)
            ]

    def propose(self, k: int, own: Set, measurement: Measurement) -> tuple[Array, Array, Array]:
        return own.faces, own.points, np.zeros(PARTICLES)

    def manage(self, error: float, measurement: Measurement) -> None:
        pass


class LineOfForce(PointFilter):
    """One contact, where the line of the base wrench enters the links that the joint torques allow."""

    def look(self, observation: Observation, measurement: Measurement) -> None:
        force, moment = observation.residual[:3], observation.residual[3:6]
        self.direction, self.through = (
            force / np.linalg.norm(force),
            np.cross(force, moment) / (force @ force),
        )

    def propose(self, k: int, own: Set, measurement: Measurement) -> tuple[Array, Array, Array]:
        bodies = np.repeat(np.arange(1, len(measurement.poses)), 4)
        rotations, origins = measurement.poses[bodies, :3, :3], measurement.poses[bodies, :3, 3]
        start = np.einsum("bij,bi->bj", rotations, self.through - origins)
        direction = self.direction @ rotations
        points = self.surface.centres[
            self.rng.integers(self.surface.starts[bodies], self.surface.starts[bodies + 1])
        ]
        bodies[0], points[0] = self.surface.bodies[own.faces[0]], own.points[0]
        start[0], direction[0] = start[4 * bodies[0] - 1], direction[4 * bodies[0] - 1]
        for _ in range(4):  # alternately onto the line and onto the surface
            along = np.sum((points - start) * direction, axis=1, keepdims=True)
            faces, points = snap(self.surface, bodies, start + along * direction)
        return faces, points, np.zeros(len(faces))

    def manage(self, error: float, measurement: Measurement) -> None:
        pass


BASELINES = {
    "line of force": LineOfForce,
    "CPF": PointFilter,
    "MCP-EP": MeshFilter,
    "dual only": DualOnly,
    "paper": PaperFilter,
}
