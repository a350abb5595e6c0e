"""Placing a lone contact from joint torques alone.

Its belief is then a curve or a patch, which a few Gaussian kernels cover badly. So a sample of all faces is
weighed, each with its force integrated out.
"""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter import summary
from contact_flow_filter.filter.marginal import COLUMNS, FORCE, MISFIT, PRIOR, weigh
from contact_flow_filter.filter.particles import PARTICLE, add_contact
from contact_flow_filter.filter.rounds import momentary_frame
from contact_flow_filter.robot.channels import Channels
from contact_flow_filter.robot.kinematics import Chain, in_root
from contact_flow_filter.robot.surface import SPACING, Surface, nearest_face, onto_face
from contact_flow_filter.values import Array, Observation

_STRIDE = 12  # of the faces that are weighed
_CELL = SPACING * math.sqrt(_STRIDE) / 3  # [m] standard deviation of a contact about the nearest of them
_PERIOD = 0.02  # [s] between surveys
_MEMORY = 0.4  # [s]
_AVERAGED = 2.0  # times less sensor noise that the memory is worth; the model's error does not average out
_REACH = 0.6  # [m] the lever that gives a first guess of the force
_WORST = 40.0  # chi-square above the best that one residual can count for
_LOYALTY = 1.15  # another place must hold this much more belief to take over from the last one
_BOLDNESS, _SUREST = 1.6, 0.98  # the weights are cautious; these fit the probability to simulated pushes
_ZERO = 0.0, 0.0, 0.0


class Survey:
    def __init__(self, chain: Chain, channels: Channels, surface: Surface, samples: int) -> None:
        self._chain, self._channels, self._surface = chain, channels, surface
        self._faces = np.arange(surface.starts[1], len(surface.bodies), _STRIDE)
        self._cells = np.hstack([surface.centres[self._faces], surface.pads[self._faces, :3]]).astype(float)
        self._starts, self._bodies = np.searchsorted(self._faces, surface.starts), surface.bodies[self._faces]
        self._now, self._costs = np.zeros((len(self._faces), COLUMNS)), np.zeros((len(self._faces), 2))
        self._drawn = np.zeros(samples, np.int64)
        self._particle = np.zeros(1, PARTICLE)
        self.reset()

    def reset(self) -> None:
        self._time, self._strength, self._body = -math.inf, 0.0, 0
        self._particle[0]["count"] = 0

    @property
    def active(self) -> bool:
        return self._time > -math.inf

    def place(self, label: int, observation: Observation, uncertainty: Array) -> Array:
        """A particle at the likeliest place on the likeliest link. Its `uncertainty` is a row of a table."""
        if observation.time - self._time > 0.99 * _PERIOD:
            weights, poses = self._weigh(observation)
            _resample(weights, self._drawn)
            masses = np.bincount(self._bodies, weights, len(poses))
            masses[self._body] *= _LOYALTY
            self._body = int(masses.argmax())
            own = self._drawn[self._bodies[self._drawn] == self._body]
            _choose(self._faces[own], self._now[own, FORCE:], self._surface, self._particle)
            _describe(self._faces, weights, poses, self._surface, self._particle, uncertainty)
        self._particle[0]["sets"][0] = label
        return self._particle

    def draw(self, poses: Array) -> Array:
        """Equally weighted points in the root link."""
        return in_root(poses, self._bodies[self._drawn], self._cells[self._drawn, :3])

    def _weigh(self, observation: Observation) -> tuple[Array, Array]:
        """The cells' weights and the bodies' poses. A residual is remembered by its strength."""
        residual, (sensor, model, _) = observation.residual, observation.noise
        frame = momentary_frame(
            *self._chain, self._channels, observation.lagged_position, residual, sensor / _AVERAGED, model
        )
        strength = float(frame.residual @ frame.residual) + 1.0
        self._strength = self._strength * math.exp((self._time - observation.time) / _MEMORY) + strength
        self._time = observation.time
        size = max(np.abs(residual).max() / _REACH, 5.0)
        weigh(self._cells, self._starts, frame, _CELL * size, self._now)
        return _remember(self._now, strength / self._strength, self._costs), frame.poses


@c.kernel
def _remember(now: Array, share: float, costs: Array) -> Array:
    """Blend one residual's costs into their running means, and return the cells' normalised weights."""
    least, best, weights = math.inf, math.inf, np.empty(len(now))
    for n in range(len(now)):
        least = min(least, now[n, MISFIT])
    for n in range(len(now)):
        costs[n, MISFIT] += share * (min(now[n, MISFIT] - least, _WORST) - costs[n, MISFIT])
        costs[n, PRIOR] += share * (now[n, PRIOR] - costs[n, PRIOR])
        weights[n] = (costs[n, MISFIT] + costs[n, PRIOR]) / 2
        best = min(best, weights[n])
    for n in range(len(now)):
        weights[n] = math.exp(best - weights[n]) if weights[n] < best + 12 else 0.0
    return weights / weights.sum()


@c.kernel
def _resample(weights: Array, drawn: Array) -> None:
    count, passed = 0, 0.0
    for n in range(len(weights)):
        passed += weights[n]
        while count < len(drawn) and count + 0.5 < passed * len(drawn):
            drawn[count], count = n, count + 1


@c.kernel
def _choose(faces: Array, forces: Array, surface: Surface, chosen: Array) -> None:
    """From samples on one body, put the mean of their densest cluster in place of the `chosen` contact."""
    particle, most, point, force = chosen[0], 0.0, _ZERO, _ZERO
    last = c.vector(particle.fitted) if particle.count else (math.inf, 0.0, 0.0)
    for face in faces:
        centre, mass, points, pushes = c.vector(surface.centres[face]), 0.0, _ZERO, _ZERO
        for n, other in enumerate(faces):
            place = c.vector(surface.centres[other])
            near = max(1 - c.squared_distance(place, centre) / (1.5 * summary.RADIUS) ** 2, 0.0)
            mass, points, pushes = (
                mass + near,
                c.add(points, place, near),
                c.add(pushes, c.vector(forces[n]), near),
            )
        score = mass * (_LOYALTY if c.squared_distance(centre, last) < summary.RADIUS**2 else 1.0)
        if score > most:
            most, point, force = score, c.scale(points, 1 / mass), c.scale(pushes, 1 / mass)
    face, particle.count = nearest_face(surface, surface.bodies[faces[0]], point), 0
    add_contact(particle, 0, face, onto_face(surface, face, point), force, _CELL, 0.3 * c.norm(force) + 1.0)


@c.kernel
def _describe(
    faces: Array, weights: Array, poses: Array, surface: Surface, chosen: Array, row: Array
) -> None:
    point = c.to_root(poses[surface.bodies[chosen[0].faces[0]]], c.vector(chosen[0].fitted))
    row[summary.COVARIANCE : summary.LABEL] = 0.0
    for n, face in enumerate(faces):
        if weights[n]:
            offset = c.subtract(
                c.to_root(poses[surface.bodies[face]], c.vector(surface.centres[face])), point
            )
            row[summary.PROBABILITY] += weights[n] / (1 + math.exp((c.norm(offset) - summary.RADIUS) / 0.003))
            for a in range(3):
                start = summary.COVARIANCE + 3 * a
                c.store(row, start, c.add(c.vector(row, start), offset, weights[n] * offset[a]))
                row[start + a] += weights[n] * _CELL**2
    row[summary.PROBABILITY] = _SUREST * (1 - max(1 - row[summary.PROBABILITY], 0.0) ** _BOLDNESS)
