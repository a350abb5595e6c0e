"""The filter's step.

Observations are averaged into a window of frames. In a round, which comes with each complete frame and each
answer of the sampler, all hypotheses are fitted to that window and weighed. Each sample gets its own forces.
"""

import math

import numpy as np

from contact_flow_filter.filter import forces, mixture
from contact_flow_filter.filter.hypothesis import SIZE, dead_contact, drop_dead, joined, path_of, untouched
from contact_flow_filter.filter.lead import Lead
from contact_flow_filter.filter.loads import doubt_pushes_on_hand
from contact_flow_filter.filter.model import Model
from contact_flow_filter.filter.proposals import Proposer
from contact_flow_filter.filter.schedule import Schedule
from contact_flow_filter.filter.seams import crossings
from contact_flow_filter.filter.search import Search
from contact_flow_filter.filter.smoother import fit_all
from contact_flow_filter.filter.systems import workspace
from contact_flow_filter.filter.tracks import Track, Tracks
from contact_flow_filter.filter.window import Window
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.channels import Channels
from contact_flow_filter.robot.kinematics import body_poses, length_of
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.settings import FilterSettings
from contact_flow_filter.values import Array, Belief, Contact, Fault, Kind, Observation

_LONGEST_GAP = 0.5  # [s] after which the belief is of no use
_BREAK = 0.1  # [s] over which a force's change would pass for a birth; a lone contact is placed anew
_GATE = 2.5  # the innovation chi-square, for each channel, beyond which a search starts
_UNEXPLAINED = 0.3  # share of a residual's chi-square that the contacts must leave, to be no answer at all
_UNEXPLAINED_BY_GRASP = 0.1  # the same with a grasp, which takes up much of any residual
_PATIENCE = 0.15  # [s] for which the search may go on without an answer, before the fault is a lasting one
_KINDS: tuple[Kind, ...] = ("push", "grasp")

_SEARCHING = Fault("settling", "Something touches the arm, and is not yet placed.")
_MISMATCH = Fault(
    "unexplained",
    "No push or grasp explains the measurements. If nothing touches the arm, call contacts/zero, "
    "and run 'contact-flow-filter check'.",
)
_NO_PROPOSALS = Fault(
    "no_proposals",
    "Something touches the arm, but the sampler does not answer. See the log, and restart the estimator.",
)


class ContactFilter:
    def __init__(
        self,
        arm: Arm,
        channels: Channels,
        surface: Surface,
        proposer: Proposer,
        settings: FilterSettings,
        seed: int,
        model: Model,
    ) -> None:
        model = model._replace(friction=settings.friction)
        self._chain, self._channels, self._surface = arm.chain, channels, surface
        self._settings, self._model, self._links = settings, model, list(arm.links)
        self._window = Window(arm.chain, channels, model)
        self._reach = max(length_of(arm.chain), float(np.linalg.norm(surface.centres, axis=1).max()))
        self._search = Search(arm.chain, channels, surface, proposer, model, settings.max_contacts)
        self._work, self._gate = workspace(len(channels.bodies)), _GATE * len(channels.bodies)
        self._fixed = forces.constants(arm.chain, channels, surface, settings.friction)
        self._jitter = np.random.default_rng(seed).normal(size=(settings.particles, 3))
        self._tracks = Tracks(settings.min_force)
        self.reset()

    def reset(self) -> None:
        self._tracks.clear()
        self._forget()

    def _forget(self) -> None:
        """All but the contacts' ids."""
        self.hypotheses = untouched()[:0]
        """The belief, heaviest first."""
        self._chosen = untouched()
        self._last: Observation | None = None
        self._lead = Lead()
        self._reported: Array | None = None
        self._answer: list[Contact] | Fault = _SEARCHING
        self._time, self._explained_at = -math.inf, math.inf
        self._leaning, self._weighed_at = 0.0, math.inf
        self._sample_misfit, self._frame_misfit, self._probabilities = 0.0, math.inf, [0.0]
        self._schedule, self._explained = Schedule(self._gate), False
        self._window.clear()
        self._search.reset()

    def step(self, observation: Observation) -> list[Contact] | Fault:
        """The contacts at one joint sample, oldest first."""
        if not observation.touched:
            return self.release()
        gap = abs(observation.time - self._time)
        if gap > _LONGEST_GAP:
            self._tracks.clear()
        if gap > _LONGEST_GAP or (gap > _BREAK and self._chosen[0]["count"] == 1):
            self._forget()
            self._explained_at = observation.time
        if observation.time > self._time:  # a repeated or late sample brings no news
            self._last, self._time = observation, observation.time
            observation = self._lead.add(observation)
            if self._schedule.note(self._time, self._sample_misfit, self._frame_misfit, self._probabilities):
                self._window.close()
            complete = self._window.add(observation, self._tracks.births)
            newcomers = self._search.newcomers(observation, self.hypotheses, self._chosen, self._schedule)
            if newcomers is not None:
                self._round(newcomers, observation.load)
            elif complete and self._schedule.round_due(self._time - self._weighed_at):
                self._round(self.hypotheses[:0], observation.load)
        self._answer = self._report(observation)
        return self._answer

    def release(self) -> list[Contact]:
        """The step at which the observer finds the arm untouched."""
        if self._time > -math.inf:
            self.reset()
        return []

    def continue_ids(self, earlier: "ContactFilter") -> None:
        """Take the place of a filter for another surface, and use none of its ids again."""
        self._tracks = earlier._tracks
        self.reset()

    def belief(self) -> Belief:
        """`filter.particles` samples of each contact that was last reported."""
        contacts = [] if isinstance(self._answer, Fault) else self._answer
        poses = body_poses(*self._chain, self._last.position) if self._last else np.zeros(0)
        samples = [
            mixture.draw(self.hypotheses, contact.position, self._jitter, poses, self._surface)
            for contact in contacts
        ]
        ids = np.array([contact.id for contact in contacts], np.int64)
        return Belief(np.repeat(ids, len(self._jitter)), np.reshape(samples, (-1, 3)))

    def _round(self, newcomers: Array, load: Array | None) -> None:
        poses = body_poses(*self._chain, self._window.frames["position"][-1].copy())
        self._weigh(newcomers, poses)
        if len(self.hypotheses):
            weights = mixture.weights_of(self.hypotheses)
            self._choose(weights, poses)
            self._update_tracks(weights, poses, load)

    def _weigh(self, newcomers: Array, poses: Array) -> None:
        """Fit the present hypotheses and the new ones to the window, and prune them."""
        crossed, variances = crossings(self._chosen, self._channels, poses, self._surface)
        if len(crossed):
            self._window.distrust(variances)
        changed = self._search.changes(self._chosen, self._schedule)
        hypotheses = joined(self.hypotheses, changed, crossed, newcomers)
        likely = 2 * self._window.least_force(self._reach)  # as if it acted halfway along the arm
        model = self._model._replace(force=max(self._model.force, likely))
        fit_all(hypotheses, self._window.evidence(), self._surface, model, self._work)
        mixture.merge(hypotheses, self._surface.bodies, self._model)
        elapsed, self._weighed_at = max(self._time - self._weighed_at, 0.0), self._time
        self._leaning = mixture.recall_kinds(hypotheses, self._leaning, elapsed, self._model)
        self.hypotheses = mixture.pruned(hypotheses, self._settings.particles)

    def _choose(self, weights: Array, poses: Array) -> None:
        """Choose the hypothesis to report. If one of its contacts has died, that leaves the window."""
        row = mixture.choose(self.hypotheses, weights, self._chosen[0], poses, self._surface)
        chosen = self.hypotheses[row : row + 1]
        if (k := dead_contact(chosen[0])) >= 0:
            self._window.subtract(self._surface.bodies[chosen[0]["faces"][k]], path_of(chosen[0], k)[1])
            drop_dead(self.hypotheses)
            self._search.forget(chosen.copy())
        self._chosen = chosen.copy()

    def _update_tracks(self, weights: Array, poses: Array, load: Array | None) -> None:
        """Also judges whether the chosen contacts explain the newest frame."""
        chosen, surface, frame = self._chosen[0], self._surface, self._window.frames[-1]
        effects, self._error, left, whole = forces.explain(
            self._chosen, self._channels, poses, surface.bodies, frame
        )
        kinds = [_KINDS[grasp] for grasp in chosen["grasps"][: len(effects)].tolist()]
        share = _UNEXPLAINED_BY_GRASP if "grasp" in kinds else _UNEXPLAINED
        self._frame_misfit, self._explained = float(chosen["misfit"]), left < share * whole + self._gate

        places, moments, probabilities = mixture.summarise(self.hypotheses, weights, chosen, poses, surface)
        self._probabilities = probabilities.tolist()
        if load is not None:
            doubt_pushes_on_hand(
                chosen, load, poses, surface.bodies, len(self._chain.twists), moments, probabilities
            )
        links = [self._links[link] for link in surface.links[chosen["faces"][: len(places)]]]
        parts = zip(links, kinds, places.tolist(), effects, moments, probabilities.tolist(), strict=True)
        self._tracks.update([Track(self._time, *own) for own in parts], frame["sensor"] + frame["model"])

    def _report(self, observation: Observation) -> list[Contact] | Fault:
        """An empty list needs contacts that explain the residual, and are all too light to report."""
        patient = self._time - self._explained_at <= _PATIENCE
        if not len(self.hypotheses):
            return _SEARCHING if patient else _NO_PROPOSALS
        table, misfit = forces.follow(
            self._chosen, self._error, self._fixed, *observation[:4], *observation.noise
        )
        self._sample_misfit = misfit
        # Reported contacts stay while a further one is sought; a first one must fit.
        held = patient and isinstance(self._answer, list) and bool(self._answer)
        contacts = self._tracks.contacts(table) if self._explained or held else []
        if contacts:
            self._reported = observation.residual
        elif patient and self._answer != [] and self._grown(observation.residual, held):
            return _SEARCHING
        clear = self._answer == [] and (self._lead.fading or self._faint())
        if self._explained and (contacts or misfit <= self._gate or clear):
            self._explained_at = self._time
            return contacts
        return contacts or (_SEARCHING if patient else _MISMATCH)

    def _grown(self, residual: Array, held: bool) -> bool:
        """Since contacts were last reported. None ends meanwhile, though ringing may hide it for a moment."""
        last = self._reported
        return not self._lead.fading if held else last is not None and bool(residual @ residual > last @ last)

    def _faint(self) -> bool:
        """Whether the chosen contacts are about too light to report, even with no cone to hold them."""
        chosen = self._chosen[0]
        sizes = chosen["states"][chosen["frames"] - 1, : chosen["count"], SIZE]
        return bool(abs(sizes).max() < 2 * self._settings.min_force)
