"""Placing a lone contact from joint torques alone.

Its belief is then a curve or a patch, which a few Gaussian kernels cover badly. So a sample of all faces is
weighed, each with its force integrated out.
"""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter import summary
from contact_flow_filter.filter.likelihood import Frame
from contact_flow_filter.filter.particles import PARTICLE, add_contact
from contact_flow_filter.filter.rounds import momentary_frame
from contact_flow_filter.robot.kinematics import Chain
from contact_flow_filter.robot.surface import SPACING, Surface, nearest_face, onto_face
from contact_flow_filter.values import WRENCH, Array, Observation

_STRIDE = 12  # of the faces that are weighed
_CELL = SPACING * math.sqrt(_STRIDE) / 3  # [m] standard deviation of a contact about the nearest of them
_PERIOD = 0.02  # [s] between surveys
_MEMORY = 0.4  # [s]
_AVERAGED = 2.0  # times less sensor noise that the memory is worth; the model's error does not average out
_REACH = 0.6  # [m] the lever that gives a first guess of the force
_WORST = 40.0  # chi-square above the best that one residual can count for
_USUAL_FORCE = 17.0  # [N] the middle of a log-normal prior, whose deviation is a factor of e
_SIDEWAYS, _INWARD = 0.33, 0.4  # deviations of a force from the inward normal, over its size
_LOYALTY = 1.15  # another place must hold this much more belief to take over from the last one

_MISFIT, _PRIOR, _FORCE = 0, 1, 2


class Survey:
    def __init__(self, chain: Chain, surface: Surface, samples: int) -> None:
        self._chain, self._surface = chain, surface
        self._faces = np.arange(surface.starts[1], len(surface.bodies), _STRIDE)
        self._cells = np.hstack([surface.centres[self._faces], surface.pads[self._faces, :3]]).astype(float)
        self._starts = np.searchsorted(self._faces, surface.starts)
        self._now, self._costs = np.zeros((len(self._faces), 5)), np.zeros((len(self._faces), 2))
        self._drawn = np.zeros(samples, np.int64)
        self._particle = np.zeros(1, PARTICLE)
        self.reset()

    def reset(self) -> None:
        self._time, self._strength = -math.inf, 0.0
        self._particle[0]["count"] = 0

    @property
    def active(self) -> bool:
        return self._time > -math.inf

    def place(self, label: int, observation: Observation, uncertainty: Array) -> Array:
        """A particle at the likeliest place on the likeliest link. Its `uncertainty` is a row of a table."""
        time, (sensor, model, _) = observation.time, observation.noise
        if time - self._time > 0.99 * _PERIOD:
            frame = momentary_frame(
                *self._chain, observation.lagged_position, observation.residual, sensor / _AVERAGED, model
            )
            strength = float(frame.residual @ frame.residual) + 1.0
            self._strength = self._strength * math.exp((self._time - time) / _MEMORY) + strength
            self._time = time
            size = max(np.abs(observation.residual).max() / _REACH, 5.0)
            weigh(self._cells, self._starts, frame, _CELL * size, self._now)
            weights = _remember(self._now, strength / self._strength, self._costs)
            _choose(self._faces, weights, self._now, self._surface, self._drawn, self._particle)
            _describe(self._faces, weights, frame.poses, self._surface, self._particle, uncertainty)
        self._particle[0]["sets"][0] = label
        return self._particle

    def draw(self, poses: Array) -> Array:
        """Equally weighted points in the root link."""
        faces = self._faces[self._drawn]
        own = poses[self._surface.bodies[faces]]
        return np.array(np.einsum("nij,nj->ni", own[:, :3, :3], self._surface.centres[faces]) + own[:, :3, 3])


@c.kernel
def weigh(cells: Array, starts: Array, frame: Frame, couple: float, out: Array) -> None:
    """For each cell, a point and a normal: the chi-square, twice the prior's cost, and the force.

    `couple` is the deviation of the moment [N·m] that comes of the contact lying elsewhere in the cell.
    """
    gram = np.empty((WRENCH + 1, WRENCH + 1))
    for body in range(len(starts) - 1):
        _gram(frame.maps[body], frame.residual, couple, gram)
        for n in range(starts[body], starts[body + 1]):
            _weigh_cell(gram, c.vector(cells[n]), c.vector(cells[n], 3), out[n])


@c.inner_kernel
def _gram(maps: Array, residual: Array, couple: float, gram: Array) -> None:
    """The chi-square as a quadratic in (wrench, -1), with the couple eliminated."""
    for a in range(WRENCH + 1):
        for b in range(WRENCH + 1):
            gram[a, b] = 0.0
            for i in range(len(residual)):
                gram[a, b] += (maps[i, a] if a < WRENCH else residual[i]) * (
                    maps[i, b] if b < WRENCH else residual[i]
                )
    for k in range(3, WRENCH):
        pivot = gram[k, k] + 1 / couple**2
        column = c.vector(gram[k]) + c.vector(gram[k], 3) + (gram[k, WRENCH],)
        for a in range(WRENCH + 1):
            for b in range(WRENCH + 1):
                gram[a, b] -= column[a] * column[b] / pivot


@c.inner_kernel
def _by_force(gram: Array, row: int, point: c.Vector) -> c.Vector:
    return c.add(c.vector(gram[row]), c.cross(c.vector(gram[row], 3), point))


@c.inner_kernel
def _weigh_cell(gram: Array, point: c.Vector, normal: c.Vector, out: Array) -> None:
    """Laplace's method, with the prior scaled to the force that a first solution finds."""
    mx, my, mz = _by_force(gram, 3, point), _by_force(gram, 4, point), _by_force(gram, 5, point)
    x = c.add(c.add(_by_force(gram, 0, point), my, point[2]), mz, -point[1])
    y = c.add(c.add(_by_force(gram, 1, point), mz, point[0]), mx, -point[2])
    z = c.add(c.add(_by_force(gram, 2, point), mx, point[1]), my, -point[0])
    pull, size = _by_force(gram, WRENCH, point), _USUAL_FORCE
    for again in range(2):
        across, along = 1 / (_SIDEWAYS * size) ** 2, 1 / ((_INWARD if again else 2.0) * size) ** 2
        extra = c.scale(normal, along - across)
        u = c.add(c.add(x, (across, 0.0, 0.0)), extra, normal[0])
        v = c.add(c.add(y, (0.0, across, 0.0)), extra, normal[1])
        w = c.add(c.add(z, (0.0, 0.0, across)), extra, normal[2])
        target, volume = c.add(pull, normal, -along * size), c.dot(u, c.cross(v, w))
        force = c.dot(target, c.cross(v, w)), c.dot(target, c.cross(w, u)), c.dot(target, c.cross(u, v))
        force = c.scale(force, 1 / volume)
        size = size if again else max(c.norm(force), 1.0)
    fitted = c.dot(force, (c.dot(x, force), c.dot(y, force), c.dot(z, force)))
    off = c.add(force, normal, size)
    out[_MISFIT] = gram[WRENCH, WRENCH] - 2 * c.dot(pull, force) + fitted
    out[_PRIOR] = (
        across * c.dot(off, off)
        + (along - across) * c.dot(off, normal) ** 2
        + math.log(volume / (across**2 * along))
        + math.log(size / _USUAL_FORCE) ** 2
    )
    c.store(out, _FORCE, force)


@c.kernel
def _remember(now: Array, share: float, costs: Array) -> Array:
    """Blend one residual's costs into their running means, and return the cells' normalised weights."""
    least, best, weights = math.inf, math.inf, np.empty(len(now))
    for n in range(len(now)):
        least = min(least, now[n, _MISFIT])
    for n in range(len(now)):
        costs[n, _MISFIT] += share * (min(now[n, _MISFIT] - least, _WORST) - costs[n, _MISFIT])
        costs[n, _PRIOR] += share * (now[n, _PRIOR] - costs[n, _PRIOR])
        weights[n] = (costs[n, _MISFIT] + costs[n, _PRIOR]) / 2
        best = min(best, weights[n])
    for n in range(len(now)):
        weights[n] = math.exp(best - weights[n]) if weights[n] < best + 12 else 0.0
    return weights / weights.sum()


@c.kernel
def _choose(faces: Array, weights: Array, now: Array, surface: Surface, drawn: Array, chosen: Array) -> None:
    """Resample into `drawn`. The contact is the mean of the densest cluster of those samples on one link."""
    particle, masses, count, passed = chosen[0], np.zeros(len(surface.starts)), 0, 0.0
    for n in range(len(faces)):
        masses[surface.bodies[faces[n]]] += weights[n]
        passed += weights[n]
        while count < len(drawn) and count + 0.5 < passed * len(drawn):
            drawn[count], count = n, count + 1
    last = c.vector(particle.fitted) if particle.count else (math.inf, 0.0, 0.0)
    masses[surface.bodies[particle.faces[0]]] *= _LOYALTY if particle.count else 1.0
    body, most, point, force = int(np.argmax(masses)), 0.0, (0.0, 0.0, 0.0), (0.0, 0.0, 0.0)
    for n in drawn:
        if surface.bodies[faces[n]] != body:
            continue
        centre, mass, points, forces = (
            c.vector(surface.centres[faces[n]]),
            0.0,
            (0.0, 0.0, 0.0),
            (0.0, 0.0, 0.0),
        )
        for other in drawn:
            place = c.vector(surface.centres[faces[other]])
            near = 1 - c.squared_distance(place, centre) / (1.5 * summary.RADIUS) ** 2
            if near > 0 and surface.bodies[faces[other]] == body:
                mass, points = mass + near, c.add(points, place, near)
                forces = c.add(forces, c.vector(now[other], _FORCE), near)
        score = mass * (_LOYALTY if c.squared_distance(centre, last) < summary.RADIUS**2 else 1.0)
        if score > most:
            most, point, force = score, c.scale(points, 1 / mass), c.scale(forces, 1 / mass)
    face, particle.count = nearest_face(surface, body, point), 0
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
