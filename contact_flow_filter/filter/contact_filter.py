"""The filter's step.

The belief is updated in rounds of a few milliseconds, as the residual hardly changes faster. A round's work
is spread over its samples, which evens out the step time and gives the sampler's thread time to answer.
Each sample still gets forces of its own.
"""

import math

import numpy as np

from contact_flow_filter.filter import rounds, summary
from contact_flow_filter.filter.dual import spawn_all
from contact_flow_filter.filter.likelihood import frame_of
from contact_flow_filter.filter.management import Management
from contact_flow_filter.filter.particles import MAX_CONTACTS, PARTICLE, SCRATCH
from contact_flow_filter.filter.proposals import Proposer
from contact_flow_filter.filter.resampling import remove_set, resample
from contact_flow_filter.filter.roster import Roster
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.settings import FilterSettings
from contact_flow_filter.values import Array, Belief, Contact, Fault, Observation

_ROUND = 0.004  # [s]
_MOST_SHARES = 4
_MODEL_TIME = 0.04  # [s] in which the model's error counts as one independent sample
_LONGEST_GAP = 0.5  # [s] after which the belief is of no use
_DUAL_ROOM = 24


class ContactFilter:
    def __init__(
        self, arm: Arm, surface: Surface, proposer: Proposer, settings: FilterSettings, seed: int
    ) -> None:
        self._chain, self._surface, self._settings = arm.chain, surface, settings
        self._pool = np.zeros(settings.particles + _DUAL_ROOM, PARTICLE)
        self._order = np.arange(len(self._pool))
        self._published, self._spare = np.zeros(1, PARTICLE), np.zeros(1, PARTICLE)
        self._scratch = np.zeros(1, SCRATCH)
        self._uncertainty = np.zeros((MAX_CONTACTS, summary.COLUMNS))
        self._management = Management(arm.chain, surface, proposer, settings)
        self._roster = Roster(list(arm.links), settings.min_force)
        self._jitter = np.random.default_rng(seed).normal(size=(settings.particles, 3))
        self._time, self._sample_period = -math.inf, _ROUND / _MOST_SHARES
        self.reset()

    def reset(self) -> None:
        self._live = self._shares_left = self._slot = 0
        self._round_time = self._published_time = -math.inf
        self._published["count"] = 0
        self._management.reset()
        self._roster.clear()

    def step(self, observation: Observation) -> list[Contact] | Fault:
        """The contacts at one joint sample, oldest first."""
        if not observation.touched:
            return self.release()
        period = observation.time - self._time
        if abs(period) > _LONGEST_GAP:
            self.release()
        self._time = observation.time
        noise = observation.noise
        self._now = rounds.momentary_frame(
            self._chain, observation.lagged_position, observation.residual, noise.sensor, noise.model
        )
        if not self._shares_left:
            self._begin_round(observation, period)
        self._update_share()
        if not self._shares_left:
            self._add_dual_particles()
            self._resample()
            self._manage_sets()
        return self._report(observation)

    def release(self) -> list[Contact]:
        """The step at which the observer finds the arm untouched."""
        if self._round_time > -math.inf:
            self.reset()
        self._time = -math.inf
        return []

    def belief(self) -> Belief:
        """As many samples of each reported contact as its set may have particles."""
        sets = self._roster.reported if self._live else {}
        samples = [
            summary.draw(self._pool, self._order, self._live, label, self._jitter, self._poses, self._surface)
            for label in sets
        ]
        return Belief(
            np.repeat(np.array(list(sets.values()), np.int64), len(self._jitter)),
            np.reshape(samples, (-1, 3)),
        )

    def _begin_round(self, observation: Observation, period: float) -> None:
        """Fix the residual that this round is about, and ask for proposals."""
        if 0 < period < _LONGEST_GAP:
            self._sample_period += 0.3 * (period - self._sample_period)
        self._shares_left = min(max(round(_ROUND / self._sample_period), 1), _MOST_SHARES)
        since = observation.time - self._round_time
        self._period = since if 0 < since < _LONGEST_GAP else self._sample_period * self._shares_left
        self._round_time, self._done = observation.time, 0
        # Successive residuals share their errors, so each counts only for its share of an independent one.
        noise = observation.noise
        covariance = noise.sensor * max(noise.correlation_time / self._period, 1.0)
        covariance += noise.model * max(_MODEL_TIME / self._period, 1.0)
        self._frame = frame_of(self._chain.twists, self._now.poses, observation.residual, covariance)
        leader = self._pool[self._order[:1]] if self._live else np.zeros(1, PARTICLE)
        self._management.begin_round(leader, self._period, observation, self._now.poses)

    def _update_share(self) -> None:
        # The last step of a round has the rest of the work, so it gets no share unless it is the only one.
        end = self._done + math.ceil((self._live - self._done) / max(self._shares_left - 1, 1))
        if end > self._done:
            slots = self._order[self._done : end]
            rounds.update_share(
                self._pool,
                slots,
                self._frame,
                self._surface,
                self._period,
                self._settings.friction,
                self._scratch,
            )
        self._done, self._shares_left = end, self._shares_left - 1

    def _add_dual_particles(self) -> None:
        if dual := self._management.dual_particles(self._round_time):
            self._live = spawn_all(
                self._pool, self._order, self._live, dual.base[0], dual.leader[0], dual.proposals, self._frame,
                self._surface, dual.fresh_label, dual.age, dual.most, dual.newborn, self._settings.friction,
                self._scratch[0],
            )  # fmt: skip

    def _resample(self) -> None:
        settings = self._settings
        self._live = resample(
            self._pool, self._order, self._live, settings.particles, self._surface, settings.min_force / 2
        )

    def _manage_sets(self) -> None:
        """Remove a set that the residual can do without, and choose what to publish."""
        if self._live:
            leader = self._pool[self._order[0]]
            label = self._management.judge(leader, self._now, self._time)
            if label >= 0:
                remove_set(self._pool, self._order, self._live, label)
                self._resample()
            self._slot = summary.summarise(
                self._pool,
                self._order,
                self._live,
                self._slot,
                self._now.poses,
                self._surface,
                self._uncertainty,
            )
            self._published[0], self._published_time = self._pool[self._slot], self._round_time

    def _report(self, observation: Observation) -> list[Contact] | Fault:
        self._poses: Array = body_poses(*self._chain, observation.position)
        if fault := self._management.fault(self._time):
            return fault
        if self._published_time == -math.inf:
            return []
        table = rounds.refresh(
            self._published[0], self._time - self._published_time, self._now, self._poses, self._surface,
            self._settings.friction, self._uncertainty, self._spare, self._scratch,
        )  # fmt: skip
        return self._roster.contacts(table, self._time)
