"""The posterior of two pushes' points, given all that was measured since the first began, by long MCMC.

It shares no prior and no search with the filter. It is told what the filter has to find out: that there are
two pushes, when each began, and how the simulator's forces are distributed. Those are taken as Gaussian
processes about the inward normal, so they integrate out in closed form, and only the points are sampled.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from benchmarks.common import channels_in
from contact_flow_filter import compiled as c
from contact_flow_filter.filter.likelihood import body_maps
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.robot.surface import Surface, nearest_face, onto_face
from contact_flow_filter.values import WRENCH, Array, Observation

_FRAME = 0.04  # [s]
_LASTING = 1.0  # [s] the correlation time of the lasting error
_INWARD = 16.7  # [N] the mean of a force along the inward normal
_ALONG, _ACROSS = 5.5, 3.7  # [N] its deviations, along the normal and along each tangent
_FINEST = 1e-5  # share of a force's variance below which a mode of its course is left out
_CHAINS = 12  # each at its own temperature


class Evidence(NamedTuple):
    """The log-likelihood as a quadratic form, in each body's wrench for each mode of a force's course."""

    information: Array
    """(bodies, modes, 6) twice over."""
    pull: Array
    owners: Array
    """The push that each mode belongs to."""
    means: Array
    """How much of each mode a constant force has."""


def evidence_of(
    arm: Arm, observations: Sequence[Observation], starts: Sequence[float], ramp: float
) -> Evidence:
    times = np.array([observation.time for observation in observations])
    tau, channels = observations[0].noise.correlation_time, channels_in(arm, observations[0])
    frames = np.split(np.arange(len(times)), np.flatnonzero(np.diff((times[-1] - times) // _FRAME)) + 1)
    frames = [rows for rows in frames if times[rows[0]] > starts[0] + ramp + 2 * tau]
    middles = np.array([times[rows].mean() for rows in frames])

    def mean(values: list[Array]) -> Array:
        return np.array([np.mean([values[row] for row in rows], axis=0) for rows in frames])

    sensor = mean([o.noise.sensor for o in observations]) * tau / math.hypot(tau, _FRAME)
    variances, axes = np.linalg.eigh(mean([o.noise.model for o in observations]))
    lasting = np.vstack(axes * np.sqrt(variances.clip(0))[:, None] @ axes.swapaxes(1, 2))
    fading = np.kron(np.exp(-abs(middles - middles[:, None]) / _LASTING), np.ones(sensor.shape[1:]))
    factor = np.linalg.cholesky(block_diag(*sensor) + fading * (lasting @ lasting.T))

    courses, means, owners = [], [], []
    for push, start in enumerate(starts):
        risen = mean(list(((times - tau / 2 - start) / ramp).clip(0, 1)))
        modes, constant = _modes(middles, risen > 0)
        courses, means = [*courses, *(risen * modes)], [*means, *constant]
        owners += [push] * len(modes)
    positions = mean([o.lagged_position for o in observations])
    maps = np.array([body_maps(channels, body_poses(*arm.chain, position)) for position in positions])
    design = np.einsum("mt,tbwc->tcbmw", courses, maps)
    shape, design = design.shape[2:], design.reshape(len(factor), -1)
    design, residual = (
        solve_triangular(factor, values, lower=True)
        for values in (design, mean([o.residual for o in observations]).ravel())
    )
    information, pull = (design.T @ design).reshape(*shape, *shape), (residual @ design).reshape(shape)
    return Evidence(information, pull, np.array(owners), np.array(means))


def _modes(times: Array, acting: Array) -> tuple[Array, Array]:
    """Of a force with unit variance: a constant, waves of 0.3 to 1.2 Hz, and a little of their products."""
    gaps = times[acting] - times[acting, None]
    waves = (1.2 * np.sinc(2.4 * gaps) - 0.3 * np.sinc(0.6 * gaps)) / 0.9
    variances, shapes = np.linalg.eigh(0.58 + 0.41 * waves + 0.01 * np.sinc(4.8 * gaps))
    kept = variances > _FINEST * variances.sum()
    modes = np.zeros((kept.sum(), len(times)))
    modes[:, acting] = (shapes[:, kept] * np.sqrt(variances[kept])).T
    return modes, shapes[:, kept].sum(axis=0) / np.sqrt(variances[kept])


@c.kernel
def log_likelihood(evidence: Evidence, surface: Surface, faces: Array, points: Array) -> float:
    """Up to a constant. Each force's modes are standard normal along the tangents and the normal."""
    wrenches = np.empty((2, 3, WRENCH))
    for k in range(2):
        normal = c.vector(surface.normals[faces[k]])
        first, second = c.tangents(normal)
        for a, force in enumerate(
            (c.scale(normal, -_ALONG), c.scale(first, _ACROSS), c.scale(second, _ACROSS))
        ):
            c.store(wrenches[k, a], 0, force)
            c.store(wrenches[k, a], 3, c.cross(c.vector(points[k]), force))
    size = 3 * len(evidence.owners)
    gram, pull, half = np.eye(size), np.zeros(size), np.empty((3, WRENCH))
    for m, k in enumerate(evidence.owners):
        body = surface.bodies[faces[k]]
        pull[3 * m] = evidence.means[m] * _INWARD / _ALONG
        for a in range(3):
            for w in range(WRENCH):
                pull[3 * m + a] += wrenches[k, a, w] * evidence.pull[body, m, w]
        for n in range(m + 1):
            j = evidence.owners[n]
            other = surface.bodies[faces[j]]
            for b in range(3):
                for w in range(WRENCH):
                    total = 0.0
                    for v in range(WRENCH):
                        total += evidence.information[body, m, w, other, n, v] * wrenches[j, b, v]
                    half[b, w] = total
                for a in range(3):
                    total = 0.0
                    for w in range(WRENCH):
                        total += wrenches[k, a, w] * half[b, w]
                    gram[3 * m + a, 3 * n + b] += total
    c.cholesky(gram, size)
    total = c.whiten(gram, pull, size) / 2
    for i in range(size):
        total += math.log(gram[i, i])
    return total


@c.kernel
def sample(
    evidence: Evidence, surface: Surface, faces: Array, points: Array, sweeps: int, seed: int
) -> tuple[Array, Array]:
    """Parallel tempering from one pair. Returns the faces and points of the second half of the cold chain."""
    np.random.seed(seed)  # noqa: NPY002, as numba's own generator has no other interface
    coldness = np.array([2e-4 ** (chain / (_CHAINS - 1)) for chain in range(_CHAINS)])
    past_faces, past_points = np.empty((_CHAINS, sweeps, 2), np.int64), np.empty((_CHAINS, sweeps, 2, 3))
    states = [(faces, points, log_likelihood(evidence, surface, faces, points)) for _ in range(_CHAINS)]
    for sweep in range(sweeps):
        for chain in range(_CHAINS):
            faces, points, fit = states[chain]
            past_faces[chain, sweep], past_points[chain, sweep] = faces, points
            faces, points = _moved(surface, past_faces[chain, : sweep + 1], past_points[chain, : sweep + 1])
            if surface.bodies[faces[0]] != surface.bodies[faces[1]]:
                tried = log_likelihood(evidence, surface, faces, points)
                if math.log(_uniform()) < coldness[chain] * (tried - fit):
                    states[chain] = faces, points, tried
        for cold in range(sweep % 2, _CHAINS - 1, 2):
            gain = (coldness[cold] - coldness[cold + 1]) * (states[cold + 1][2] - states[cold][2])
            if math.log(_uniform()) < gain:
                states[cold], states[cold + 1] = states[cold + 1], states[cold]
    return past_faces[0, sweeps // 2 :], past_points[0, sweeps // 2 :]


@c.kernel
def _uniform() -> float:
    return np.random.random()  # noqa: NPY002


@c.kernel
def _moved(surface: Surface, past_faces: Array, past_points: Array) -> tuple[Array, Array]:
    """A symmetric move of the last pair: one point jumps anywhere or steps, or both follow a past step."""
    faces, points, kind, k = past_faces[-1].copy(), past_points[-1].copy(), _uniform(), int(2 * _uniform())
    if kind < 0.15:
        faces[k] = surface.starts[1] + int(_uniform() * (len(surface.bodies) - surface.starts[1]))
        points[k] = surface.centres[faces[k]]
        return faces, points
    steps, count = np.zeros((2, 3)), len(past_faces)
    for a in range(3):
        steps[k, a] = _uniform() - 0.5
    steps *= 0.001 * 60 ** _uniform()
    for _ in range(8 if kind > 0.5 else 0):  # differential evolution, which follows a narrow ridge
        i, j = int(count * (1 + _uniform()) / 2), int(count * (1 + _uniform()) / 2)
        if (surface.bodies[past_faces[i]] == surface.bodies[past_faces[j]]).all():
            steps = (past_points[i] - past_points[j]) * 20 ** -_uniform() + steps / 100
            break
    for k in range(2):
        goal = c.add(c.vector(points[k]), c.vector(steps[k]))
        faces[k] = nearest_face(surface, surface.bodies[faces[k]], goal)
        c.store(points[k], 0, onto_face(surface, faces[k], goal))
        if c.norm(c.subtract(c.vector(points[k]), goal)) > 0.001 + c.norm(c.vector(steps[k])) / 2:
            return past_faces[-1].copy(), past_points[-1].copy()  # off an edge, where points would pile up
    return faces, points


def best_guess(places: Array, radius: float) -> Array:
    """The point with the most sampled ones within `radius`, then the same for those that it leaves."""
    places = places[:: len(places) // 400 + 1].reshape(-1, 3)
    distances = np.linalg.norm(places[:, None] - places, axis=2) / radius
    scores = (distances < 1) * (1 - distances / 100)  # of equally good points, the middle one
    first = scores.sum(axis=1).argmax()
    covered = distances[first].reshape(-1, 2) < 1
    covered[:, 1] &= ~covered[:, 0]  # one point finds one contact
    return places[[first, (scores @ ~covered.ravel()).argmax()]]
