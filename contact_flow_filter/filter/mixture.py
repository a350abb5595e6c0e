"""The belief as a weighted mixture of hypotheses: pruning it, choosing the answer, and how sure that is."""

import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.hypothesis import MAX_CONTACTS, Record, alike, place_of, point_of
from contact_flow_filter.filter.model import Model
from contact_flow_filter.robot.surface import SPACING, Surface
from contact_flow_filter.values import Array

RADIUS = 0.02
"""[m] The published probability is that of the contact lying this near."""
_NEGLIGIBLE = 12.0  # [nat] below the best weight
_MINOR = 6.0  # [nat] the same, if a heavier hypothesis has contacts of the same kinds on the same bodies
_DUPLICATE = 3.0  # squared deviations; components this far apart add up to a flat density
_FAR = 0.1  # [m] In a wide belief, the answer is drawn towards the middle of what lies this near.
_CENTRING = 8.0  # how much that counts, beside the belief on its link and the belief within RADIUS
_HYSTERESIS = 1.1  # the factor by which another count or kind must be likelier than the last to replace it
_STAYING = 1.002  # the same for the belief about another point


@c.kernel
def recall_kinds(hypotheses: Array, leaning: float, elapsed: float, model: Model) -> float:
    """Weigh the hypotheses by what has left the window, and return the new `leaning`.

    That is the log-odds of a grasp. It takes in the window's own over a window's length. Those include the
    prior, or else a steady push would come to be a grasp by the same weak evidence again and again.
    """
    best, masses = -math.inf, np.full(2, math.exp(-_NEGLIGIBLE))
    for hypothesis in hypotheses:
        best = max(best, hypothesis.weight)
    if not math.isfinite(best):
        return leaning
    for hypothesis in hypotheses:
        grasps = hypothesis.grasps[: hypothesis.count].sum()
        masses[grasps] += math.exp(hypothesis.weight - best)
        hypothesis.weight += min(leaning if grasps else -leaning, 0.0)
    odds, most = math.log(masses[1] / masses[0]), -math.log(model.switch_odds)
    return min(max(leaning + odds * elapsed / model.reach, -most), most)


def pruned(hypotheses: Array, most: int) -> Array:
    """Those worth keeping, heaviest first."""
    weights = hypotheses["weight"]
    count = np.count_nonzero(weights > weights.max(initial=-math.inf) - _NEGLIGIBLE)
    return hypotheses.take(np.argsort(-weights, kind="stable")[: min(count, most)])


def merge(hypotheses: Array, bodies: Array, model: Model) -> None:
    """Give each family its whole mass, and none to its duplicates and minor members.

    A family has contacts of the same kinds on the same bodies. Its components may tile only a part.
    """
    _merge(hypotheses, np.argsort(-hypotheses["weight"], kind="stable"), bodies, model)


@c.kernel
def _merge(hypotheses: Array, order: Array, bodies: Array, model: Model) -> None:
    kept, heads, count, factor = np.empty_like(order), np.empty_like(order), 0, np.empty((4, 3))
    tiled, whole = np.zeros(len(order)), np.zeros(len(order))  # by a family's head, and in units of its mass
    for row in order:
        own, head, keep = hypotheses[row], row, hypotheses[row].weight > -math.inf
        for other in kept[:count]:
            if keep and _related(own, hypotheses[other], bodies):
                head, minor = heads[other], own.weight < hypotheses[order[0]].weight - _MINOR
                keep = not (minor or _duplicate(own, hypotheses[other], bodies, factor))
        if keep:
            kept[count], heads[row], count = row, head, count + 1
            share = math.exp(own.weight - hypotheses[head].weight)
            tiled[head] += share
            whole[head] = max(whole[head], share * _patches(own, model, factor))
        else:
            own.weight = -math.inf
    for row in kept[:count]:
        hypotheses[row].weight += math.log(max(whole[heads[row]] / tiled[heads[row]], 1.0))


@c.inner_kernel
def _related(first: Record, second: Record, bodies: Array) -> bool:
    if first.count != second.count:
        return False
    for k in range(first.count):
        balance = 0
        for j in range(first.count):
            balance += int(alike(first, k, second, j, bodies)) - int(alike(first, k, first, j, bodies))
        if balance:
            return False
    return True


@c.inner_kernel
def _patches(hypothesis: Record, model: Model, factor: Array) -> float:
    """How many times its own mass a component would have, if it were held to a link and not to a patch."""
    patches, freed = 1.0, 1 / model.width**2 - 1 / model.extent**2
    for k in range(hypothesis.count):
        if not hypothesis.grasps[k]:
            for a in range(3):
                c.store(factor[a], 0, c.scale(c.vector(hypothesis.spreads[k, a]), -freed))
                factor[a, a] += 1
            c.cholesky(factor, 3)
            for a in range(3):
                patches *= min(factor[a, a], model.extent / model.width)
    return patches


@c.inner_kernel
def _duplicate(light: Record, heavy: Record, bodies: Array, factor: Array) -> bool:
    for k in range(heavy.count):
        matched = False
        for j in range(light.count):
            if not matched and alike(heavy, k, light, j, bodies):
                for a in range(3):
                    c.store(factor[a], 0, c.vector(heavy.spreads[k, a]))
                    factor[a, a] += SPACING**2
                c.store(factor[3], 0, c.subtract(point_of(heavy, k), point_of(light, j)))
                c.cholesky(factor, 3)
                matched = c.whiten(factor, factor[3], 3) < _DUPLICATE
        if not matched:
            return False
    return True


@c.kernel
def weights_of(hypotheses: Array) -> Array:
    weights, total = np.empty(len(hypotheses)), 0.0
    for row, hypothesis in enumerate(hypotheses):
        weights[row] = math.exp(hypothesis.weight - hypotheses[0].weight)
        total += weights[row]
    for row in range(len(weights)):
        weights[row] /= total
    return weights


@c.kernel
def choose(hypotheses: Array, weights: Array, last: Record, poses: Array, surface: Surface) -> int:
    """Of those with the likeliest count and kinds, the one with most belief near its contacts and links.

    It is never an average of modes. `last` is the answer before.
    """
    masses, heaviest = np.zeros((MAX_CONTACTS + 1) ** 2), np.zeros((MAX_CONTACTS + 1) ** 2)
    for row, hypothesis in enumerate(hypotheses):
        own = _make_up(hypothesis)
        masses[own] += weights[row] * (_HYSTERESIS if own == _make_up(last) else 1.0)
        heaviest[own] = max(heaviest[own], weights[row])
    likeliest, chosen, most = masses.argmax(), 0, -1.0
    for row, hypothesis in enumerate(hypotheses):
        if _make_up(hypothesis) == likeliest and weights[row] > 0.05 * heaviest[likeliest]:
            mass = 0.0
            for k in range(hypothesis.count):
                place, body = place_of(hypothesis, k, poses, surface), surface.bodies[hypothesis.faces[k]]
                stays = last.count > 0 and _nearest(last, place, poses, surface)[1] < RADIUS / 2
                for j, other in enumerate(hypotheses):
                    near, distance = _nearest(other, place, poses, surface)
                    share = _within(other.spreads[near], distance) + (
                        surface.bodies[other.faces[near]] == body
                    )
                    share += max(1 - (distance / _FAR) ** 2, 0.0) * _CENTRING
                    mass += weights[j] * share * (_STAYING if stays else 1.0)
            if mass > most:
                chosen, most = row, mass
    return chosen


@c.inner_kernel
def _make_up(hypothesis: Record) -> int:
    """One number for how many pushes and how many grasps it has."""
    number = 0
    for k in range(hypothesis.count):
        number += MAX_CONTACTS + 1 if hypothesis.grasps[k] else 1
    return number


@c.kernel
def summarise(
    hypotheses: Array, weights: Array, chosen: Record, poses: Array, surface: Surface
) -> tuple[Array, Array, Array]:
    """Each chosen contact's place, the belief's second moment about it, and its mass within RADIUS."""
    probabilities, moments = np.zeros(chosen.count), np.zeros((chosen.count, 3, 3))
    places = np.empty((chosen.count, 3))
    for k in range(chosen.count):
        place = place_of(chosen, k, poses, surface)
        c.store(places[k], 0, place)
        for j, other in enumerate(hypotheses):
            near, distance = _nearest(other, place, poses, surface)
            mass = weights[j] * other.existence[near] * _within(other.spreads[near], distance)
            probabilities[k] = min(probabilities[k] + mass, 1.0)
            pose = poses[surface.bodies[other.faces[near]]]
            offset = c.subtract(place_of(other, near, poses, surface), place)
            for a in range(3):
                own = c.rotate(pose, c.rotate(other.spreads[near], c.vector(pose[a])))
                c.store(
                    moments[k, a],
                    0,
                    c.add(c.vector(moments[k, a]), c.add(own, offset, offset[a]), weights[j]),
                )
    return places, moments, probabilities


@c.inner_kernel
def _nearest(hypothesis: Record, place: c.Vector, poses: Array, surface: Surface) -> tuple[int, float]:
    """The contact that is nearest to a place in the root link, and its distance."""
    best, least = 0, math.inf
    for k in range(hypothesis.count):
        distance = c.norm(c.subtract(place_of(hypothesis, k, poses, surface), place))
        if distance < least:
            best, least = k, distance
    return best, least


@c.inner_kernel
def _within(spread: Array, distance: float) -> float:
    """About a flat, round Gaussian's mass within RADIUS of a point that is `distance` from its mean."""
    deviation = math.sqrt((spread[0, 0] + spread[1, 1] + spread[2, 2]) / 2 + 1e-12)
    if distance > RADIUS + 4 * deviation:
        return 0.0
    at_centre = (1 - math.exp(-((RADIUS / deviation) ** 2) / 2)) * (1 + math.exp(-1.7 * RADIUS / deviation))
    return at_centre / (1 + math.exp(1.7 * (distance - RADIUS) / deviation))


def draw(hypotheses: Array, place: Array, normal: Array, poses: Array, surface: Surface) -> Array:
    """Equally weighted points for the contact nearest to `place`, one for each row of Gaussian noise."""
    marks = (np.arange(len(normal)) + 0.5) / len(normal)
    rows = np.searchsorted(np.cumsum(weights_of(hypotheses)), marks)
    return _draw(hypotheses, rows, place, normal, poses, surface)


@c.kernel
def _draw(
    hypotheses: Array, rows: Array, place: Array, normal: Array, poses: Array, surface: Surface
) -> Array:
    points, factor = np.empty((len(rows), 3)), np.empty((3, 3))
    for n, row in enumerate(rows):
        hypothesis = hypotheses[row]
        k = _nearest(hypothesis, c.vector(place), poses, surface)[0]
        for a in range(3):
            c.store(factor[a], 0, c.vector(hypothesis.spreads[k, a]))
        c.cholesky(factor, 3)
        for a in range(3):
            points[n, a] = point_of(hypothesis, k)[a] + normal[n, a] / factor[a, a]
            for b in range(a):
                points[n, a] += factor[a, b] * normal[n, b]
        c.store(points[n], 0, c.to_root(poses[surface.bodies[hypothesis.faces[k]]], c.vector(points[n])))
    return points
