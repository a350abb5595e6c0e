"""Where new hypotheses come from: the sampler's proposals, grasps, and small changes to the best one.

The search decides only what is tried. Whatever it finds is weighed on the same window as the rest.
"""

import itertools
import math

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.filter.grasps import grips_of, with_grasps
from contact_flow_filter.filter.hypothesis import (
    DIRECTION,
    HYPOTHESIS,
    POINT,
    SIZE,
    Record,
    add_contact,
    alike,
    drop_contact,
    force_in,
    joined,
    point_of,
    reading_of,
    untouched,
)
from contact_flow_filter.filter.likelihood import body_maps, per_moment, sensitivities, whitened
from contact_flow_filter.filter.model import Model
from contact_flow_filter.filter.proposals import Proposals, Proposer, Request
from contact_flow_filter.filter.schedule import Schedule
from contact_flow_filter.filter.window import FRAMES
from contact_flow_filter.robot.channels import Channels
from contact_flow_filter.robot.kinematics import Chain, body_poses
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.values import GRIP, Array, Observation

_NEWCOMERS = 12  # from one answer
_FORCE_ERROR = 0.07  # share by which the forces that are taken out of a residual may be wrong


class Search:
    def __init__(
        self, chain: Chain, channels: Channels, surface: Surface, proposer: Proposer, model: Model, most: int
    ) -> None:
        self._chain, self._channels, self._surface = chain, channels, surface
        self._proposer, self._model, self._most = proposer, model, most
        self._grips = grips_of(surface)
        self.reset()

    def reset(self) -> None:
        self._before = self._calm = untouched()
        self._changes = 0
        self._base: Array | None = None

    def newcomers(
        self, observation: Observation, hypotheses: Array, best: Array, schedule: Schedule
    ) -> Array | None:
        """The hypotheses that the sampler's answer makes, if one has come. Else it is asked, when due."""
        if not schedule.surprised:
            self._calm = best
        if self._base is None or (proposals := self._proposer.answer()) is None:
            if schedule.request_due:
                self._ask(observation, best, schedule)
            if self._base is None or (proposals := self._proposer.answer()) is None:
                return None
        base, self._base = self._base, None
        bodies = self._surface.bodies
        pushes = _spawn(base, proposals, hypotheses, bodies, self._model.width)
        # A stroke that was taken for a grasp is found again only if it is proposed as one.
        strokes = pushes[: int(_grasps_in(best) > _grasps_in(base))].copy()
        strokes["slid_until"][:, base["count"][0]] = math.inf
        if _grasps_in(base):  # two that twist against each other would explain any fault of one sensor
            return joined(pushes, strokes)
        measurement = whitened(*self._request[:4])
        return joined(pushes, strokes, with_grasps(base, measurement, self._grips, bodies, self._model.force))

    def _ask(self, observation: Observation, best: Array, schedule: Schedule) -> None:
        if not schedule.turn:
            self._before = self._calm
        base, pairs = self._question(best, schedule.alert, schedule.turn)
        poses = body_poses(*self._chain, observation.lagged_position)
        residual, covariance = observation.residual.copy(), observation.noise.sensor + observation.noise.model
        _take_out(base[0], self._surface, body_maps(self._channels, poses), residual, covariance)
        if self._proposer.ask(request := Request(self._channels, poses, residual, covariance, pairs)):
            self._base, self._request = base, request
            schedule.asked()

    def changes(self, best: Array, schedule: Schedule) -> Array:
        """All of its `variants` after a surprise, and else one in turn."""
        changed = variants(best)
        self._changes += 1
        return changed if schedule.alert or len(changed) < 2 else changed[self._changes % len(changed) :][:1]

    def forget(self, best: Array) -> None:
        """A contact has left the window, so nothing may be built on it any more."""
        self._before = self._calm = best
        self._base = None

    def _question(self, best: Array, birth: bool, turn: int) -> tuple[Array, bool]:
        """The contacts to build on, and whether two more may be added.

        Births are sought on the belief from before the surprise. In between, contacts are replaced in turn.
        """
        count, before = int(best["count"][0]), int(self._before["count"][0])
        if not count or (birth and turn % 2 == 0 and before < self._most):
            return self._before, not before and self._most > 1
        choices = [
            choice for size in (1, 2) for choice in itertools.combinations(range(count - 1, -1, -1), size)
        ]
        base, dropped = best.copy(), choices[(turn // 2 if birth else turn) % len(choices)]
        for k in dropped:
            drop_contact(base[0], k)
        return base, len(dropped) > 1 or (birth and count < self._most)


def _grasps_in(hypotheses: Array) -> int:
    return int(hypotheses["grasps"][0, : hypotheses["count"][0]].sum())


@c.kernel
def variants(best: Array) -> Array:
    """The hypothesis with each of its contacts never there, or ended, or in its other modes."""
    hypothesis, changed, count = best[0], np.empty(6 * best[0].count, HYPOTHESIS), 0
    newest = hypothesis.frames - 1
    for k in range(hypothesis.count):
        if hypothesis.count > 1:
            changed[count] = hypothesis
            drop_contact(changed[count], k)
            changed[count].fresh, count = 1, count + 1
            for frames in range(2, min(newest, 4) + 1, 2):
                ended = changed[count]
                changed[count], count = hypothesis, count + 1
                ended.ending[k], ended.fresh = frames, 1
                for i in range(newest + 1 - frames, newest + 1):
                    for a in range(DIRECTION, SIZE):
                        ended.states[i, k, a] = ended.states[i - 1, k, a]
        if hypothesis.grasps[k]:
            continue
        slid_until = hypothesis.slid_until[k]
        for stop in (-1, min(1, newest), (newest + 1) // 2, FRAMES):  # the frame from which it sticks
            mode = -math.inf if stop < 0 else math.inf if stop == FRAMES else hypothesis.times[stop]
            if mode != slid_until and (math.isinf(mode) or slid_until == math.inf):
                changed[count] = hypothesis
                changed[count].slid_until[k] = mode
                for i in range(max(stop, 0), newest):
                    c.store(changed[count].states[i, k], POINT, point_of(hypothesis, k))
                count += 1
    return changed[:count]


@c.kernel
def _take_out(base: Record, surface: Surface, maps: Array, residual: Array, covariance: Array) -> None:
    """Subtract a hypothesis's contacts from a residual, and add their forces' error to its covariance."""
    for k in range(base.count):
        own, point = maps[surface.bodies[base.faces[k]]], point_of(base, k)
        state = base.states[base.frames - 1, k]
        force = force_in(state)
        for i in range(len(residual)):
            by_force = sensitivities(own, i, point, force)[1]
            residual[i] -= reading_of(state, own, i)
            for j in range(len(residual)):
                shared = c.dot(by_force, sensitivities(own, j, point, force)[1])
                shared += base.grasps[k] * GRIP**2 * c.dot(per_moment(own, i), per_moment(own, j))
                covariance[i, j] += (_FORCE_ERROR * state[SIZE]) ** 2 * shared


@c.kernel
def _spawn(base: Array, proposals: Proposals, present: Array, bodies: Array, width: float) -> Array:
    """The base with each proposal added: the best, and then those that no present hypothesis covers."""
    spawned, count = np.empty(_NEWCOMERS, HYPOTHESIS), 0
    for row in range(len(proposals.costs)):
        if count < _NEWCOMERS:
            spawned[count] = base[0]
            new, faces = spawned[count], proposals.faces[row]
            for k in range(1 + (faces[0] != faces[1])):
                add_contact(
                    new, faces[k], c.vector(proposals.points[row, k]), c.vector(proposals.forces[row, k])
                )
            covered = False
            for other in present:
                covered = covered or (row > 0 and _covers(other, new, bodies, width))
            count += not covered
    return spawned[:count]


@c.inner_kernel
def _covers(present: Record, new: Record, bodies: Array, width: float) -> bool:
    matched = 0
    for k in range(new.count if present.count == new.count else 0):
        for j in range(present.count):
            near = c.squared_distance(point_of(new, k), point_of(present, j)) < width**2
            if near and alike(new, k, present, j, bodies):
                matched += 1
                break
    return matched == new.count
