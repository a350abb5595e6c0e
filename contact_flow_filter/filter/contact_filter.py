"""The filter's step.

The belief is updated in rounds of a few milliseconds, as the residual hardly changes faster. A round's work
is spread over its samples, which evens out the step time and gives the sampler's thread time to answer.
Each sample still gets forces of its own.
"""

import math

import numpy as np

from contact_flow_filter.filter import rounds, summary
from contact_flow_filter.filter.dual import add_duals
from contact_flow_filter.filter.inquiry import Inquiry
from contact_flow_filter.filter.likelihood import frame_of
from contact_flow_filter.filter.management import SEARCHING, Management
from contact_flow_filter.filter.particles import MAX_CONTACTS, PARTICLE, SCRATCH, leading
from contact_flow_filter.filter.proposals import Proposer
from contact_flow_filter.filter.resampling import resample
from contact_flow_filter.filter.roster import Roster
from contact_flow_filter.filter.survey import Survey
from contact_flow_filter.filter.update import Context
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.channels import Channels
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.settings import FilterSettings
from contact_flow_filter.values import Belief, Contact, Fault, Observation

_ROUND = 0.004  # [s]
_MOST_SHARES = 4
_MODEL_TIME = 0.04  # [s] in which the model's error counts as one independent sample
_LAG = 0.6  # of the estimate behind the truth, in the residual's correlation times
_LONGEST_GAP = 0.5  # [s] after which the belief is of no use
_SHARE = 24  # particles that one step weighs with ease
_DUAL_ROOM = 24
_MODES = 4  # of the belief that a new contact is added to


class ContactFilter:
    def __init__(
        self,
        arm: Arm,
        channels: Channels,
        surface: Surface,
        proposer: Proposer,
        settings: FilterSettings,
        seed: int,
    ) -> None:
        self._chain, self._surface, self._settings = arm.chain, surface, settings
        self._channels = channels
        self._context = Context(surface, settings.friction, np.zeros(1, SCRATCH), np.zeros(1, PARTICLE))
        self._pool = np.zeros(settings.particles + _DUAL_ROOM, PARTICLE)
        self._order = np.arange(len(self._pool))
        self._uncertainty = np.zeros((MAX_CONTACTS, summary.COLUMNS))
        self._management = Management(self._context, settings.min_force)
        self._inquiry = Inquiry(channels, surface, proposer, self._management, settings.max_contacts)
        self._survey = Survey(arm.chain, channels, surface, settings.particles)
        self._roster = Roster(list(arm.links), settings.min_force)
        self._jitter = np.random.default_rng(seed).normal(size=(settings.particles, 3))
        self._sample_period = _ROUND / _MOST_SHARES
        self.reset()

    def reset(self) -> None:
        self.live = 0
        """How many particles there are now."""
        self._shares_left = self._slot = 0
        self._resuming = False
        self._time = self._round_time = self._published_time = -math.inf
        self._management.reset()
        self._inquiry.reset()
        self._survey.reset()
        self._roster.clear()

    def step(self, observation: Observation) -> list[Contact] | Fault:
        """The contacts at one joint sample, oldest first."""
        if not observation.touched:
            return self.release()
        self._take(observation)
        if not self._shares_left:
            self._begin_round(observation)  # asks the sampler for proposals
        self._move_and_weigh_share()
        if self._shares_left <= 1:  # all are weighed; a late answer gets a second chance
            self._add_dual_particles()
            self._resample()
        if not self._shares_left and self.live:
            self._manage_sets(observation)
            self._choose_what_to_publish(observation)
        return self._report(observation)

    def release(self) -> list[Contact]:
        """The step at which the observer finds the arm untouched."""
        if self._time > -math.inf:
            self.reset()
        return []

    def belief(self) -> Belief:
        """As many samples of each reported contact as its set may have particles."""
        sets = self._roster.reported if self.live else {}
        particles = self._pool, self._order[: self.live]
        samples = [
            self._survey.draw(self._poses)
            if self._survey.active
            else summary.draw(*particles, label, self._jitter, self._poses, self._surface)
            for label in sets
        ]
        ids = np.array(list(sets.values()), np.int64)
        return Belief(np.repeat(ids, len(self._jitter)), np.reshape(samples, (-1, 3)))

    def _take(self, observation: Observation) -> None:
        period = observation.time - self._time
        if _LONGEST_GAP < abs(period) < math.inf:
            self.reset()
            self._resuming = True  # the touch may be the same, so it must not seem to have ended
        elif 0 < period < math.inf:
            self._sample_period += 0.1 * (min(period, 0.02) - self._sample_period)
        self._time, (sensor, model, _) = observation.time, observation.noise
        self._now = rounds.momentary_frame(
            *self._chain, self._channels, observation.lagged_position, observation.residual, sensor, model
        )

    def _begin_round(self, observation: Observation) -> None:
        """Fix the residual that this round is about."""
        self._shares_left = min(max(round(_ROUND / self._sample_period), 1), _MOST_SHARES)
        since = self._time - self._round_time
        self._period = since if 0 < since < _LONGEST_GAP else self._sample_period * self._shares_left
        self._round_time, self._done = self._time, 0
        # Successive residuals share their errors, so each counts only for its share of an independent one.
        sensor, model, correlation_time = observation.noise
        covariance = sensor * max(correlation_time / self._period, 1.0) + model * max(
            _MODEL_TIME / self._period, 1.0
        )
        self._frame = frame_of(self._channels, self._now.poses, observation.residual, covariance)
        leaders = (
            leading(self._pool, self._order[: self.live], _MODES) if self.live else np.zeros(1, PARTICLE)
        )
        self._inquiry.begin_round(leaders, self._period, observation, self._now.poses)

    def _move_and_weigh_share(self) -> None:
        # The first and last steps of a round have other work, so those between take the particles.
        self._shares_left -= 1
        end = (self.live, self.live, min(self.live, max(_SHARE, self.live // 2)), 0)[self._shares_left]
        if end > self._done:
            rounds.update_share(
                self._pool, self._order[self._done : end], self._frame, self._period, self._context
            )
        self._done = end

    def _add_dual_particles(self) -> None:
        if answer := self._inquiry.proposals(self._round_time):
            self.live = add_duals(self._pool, self._order, self.live, *answer, self._frame, self._context)

    def _resample(self, without: int = -1) -> None:
        rules = self._management.rules(self._inquiry.searching(self._time), without)
        slots = self._order[: self.live]
        self.live = resample(self._pool, slots, self._settings.particles, rules, self._surface.bodies)
        self._done = self.live

    def _manage_sets(self, observation: Observation) -> None:
        """Remove a set that the residual can do without."""
        leader, has_wrench = int(self._order[0]), not self._channels.bodies[0]
        if (needless := self._management.judge(self._pool, leader, self._now, self._time, has_wrench)) >= 0:
            self._resample(without=needless)

    def _choose_what_to_publish(self, observation: Observation) -> None:
        self._published_time, label = self._round_time, self._management.lone
        if label >= 0 and self._channels.bodies[0]:
            self._published = self._survey.place(label, observation, self._uncertainty[0])
            return
        self._survey.reset()
        particles = self._pool, self._order[: self.live]
        self._slot = summary.summarise(
            *particles,
            self._slot,
            self._management.together,
            self._now.poses,
            self._surface,
            self._uncertainty,
        )
        self._published = leading(self._pool, np.array([self._slot]), 1)

    def _report(self, observation: Observation) -> list[Contact] | Fault:
        self._poses = body_poses(*self._chain, observation.position)
        if fault := self._management.fault(self._time, bool(self._roster.reported)):
            return fault
        if self._published_time == -math.inf:
            return SEARCHING if self._resuming else []
        age, lag = self._time - self._published_time, _LAG * observation.noise.correlation_time
        table = rounds.refresh(
            self._published, age, lag, self._now, self._poses, self._uncertainty, self._context
        )
        return self._roster.contacts(table, self._time, self._inquiry.slipping(self._time))
