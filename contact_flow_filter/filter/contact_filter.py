"""The filter's step.

Observations are averaged into a window of frames. In a round, which comes with each complete frame and each
answer of the sampler, all hypotheses are fitted to that window and weighed. Each sample gets its own forces.
"""

import itertools
import math

import numpy as np

from contact_flow_filter.filter import forces, mixture
from contact_flow_filter.filter.cones import CONES
from contact_flow_filter.filter.hypothesis import DIRECTION, POINT, SIZE, drop_contact, untouched
from contact_flow_filter.filter.likelihood import body_maps
from contact_flow_filter.filter.model import Model
from contact_flow_filter.filter.posterior import workspace
from contact_flow_filter.filter.proposals import Proposer
from contact_flow_filter.filter.seams import crossings
from contact_flow_filter.filter.search import Search, variants
from contact_flow_filter.filter.smoother import fit_all
from contact_flow_filter.filter.tracks import Track, associate
from contact_flow_filter.filter.window import Window
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.channels import Channels
from contact_flow_filter.robot.kinematics import body_poses, in_root
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.settings import FilterSettings
from contact_flow_filter.values import Array, Belief, Contact, Fault, Observation

_LONGEST_GAP = 0.5  # [s] after which the belief is of no use
_GATE = 2.5  # the innovation chi-square, for each channel, beyond which a search starts
_UNEXPLAINED = 0.3  # share of a residual's chi-square that the contacts must leave, to be no answer at all
_PATIENCE = 0.15  # [s] for which the search may go on without an answer, before the fault is a lasting one
_RELEASE = 0.75  # of the least force, at which a reported contact ends

_SEARCHING = Fault("settling", "Something touches the arm, and is not yet placed.")
_MISMATCH = Fault(
    "unexplained",
    "No pushing contact explains the measurements. If nothing touches the arm, call contacts/zero, "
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
        self._chain, self._channels, self._surface = arm.chain, channels, surface
        self._settings, self._model, self._links = settings, model, list(arm.links)
        self._window = Window(arm.chain, channels, model)
        self._search = Search(arm.chain, channels, surface, proposer, model, settings.max_contacts)
        self._work, self._gate = workspace(len(channels.bodies)), _GATE * len(channels.bodies)
        self._fixed = *arm.chain, channels, surface, settings.friction, np.zeros(1, CONES)
        self._jitter = np.random.default_rng(seed).normal(size=(settings.particles, 3))
        self._ids = itertools.count()
        self.reset()

    def reset(self) -> None:
        self.hypotheses = untouched()[:0]
        """The belief, heaviest first."""
        self._chosen, self._tracks = untouched(), list[Track]()
        self._births: list[float] = []
        self._contacts: list[Contact] = []
        self._time, self._explained_at = -math.inf, math.inf
        self._surprised, self._explained = True, False
        self._window.clear()
        self._search.reset()

    def step(self, observation: Observation) -> list[Contact] | Fault:
        """The contacts at one joint sample, oldest first."""
        if not observation.touched:
            return self.release()
        if abs(observation.time - self._time) > _LONGEST_GAP:
            self.reset()
            self._explained_at = observation.time
        if observation.time > self._time:  # a repeated or late sample brings no news
            self._time, self._position = observation.time, observation.position
            complete = self._window.add(observation, self._births)
            newcomers = self._search.newcomers(observation, self.hypotheses, self._chosen, self._surprised)
            if newcomers is not None or complete:
                self._weigh(newcomers)
                self._choose()
        return self._report(observation)

    def release(self) -> list[Contact]:
        """The step at which the observer finds the arm untouched."""
        if self._time > -math.inf:
            self.reset()
        return []

    def belief(self) -> Belief:
        """`filter.particles` samples of each contact that was last reported."""
        poses = body_poses(*self._chain, self._position) if self._contacts else np.zeros(0)
        samples = [
            mixture.draw(self.hypotheses, contact.position, self._jitter, poses, self._surface)
            for contact in self._contacts
        ]
        ids = np.array([contact.id for contact in self._contacts], np.int64)
        return Belief(np.repeat(ids, len(self._jitter)), np.reshape(samples, (-1, 3)))

    def _weigh(self, newcomers: Array | None) -> None:
        """Fit the present hypotheses and the new ones to the window, and prune them."""
        poses = body_poses(*self._chain, self._window.frames["position"][-1].copy())
        crossed, variances = crossings(self._chosen, self._channels, poses, self._surface)
        self._window.distrust(variances)
        parts = [self.hypotheses, variants(self._chosen), crossed] + (
            [] if newcomers is None else [newcomers]
        )
        hypotheses = np.concatenate([part.view(np.uint8) for part in parts]).view(self.hypotheses.dtype)
        fit_all(hypotheses, self._window.evidence(), self._surface, self._model, self._work)
        order = np.argsort(-hypotheses["weight"], kind="stable")
        self.hypotheses = hypotheses.take(
            mixture.prune(hypotheses, order, self._settings.particles, self._surface.bodies)
        )

    def _choose(self) -> None:
        """Choose the hypothesis to report, bury its dead, and continue the tracks."""
        if not len(self.hypotheses):
            return
        frame, surface = self._window.frames[-1], self._surface
        poses, weights = (
            body_poses(*self._chain, frame["position"].copy()),
            mixture.weights_of(self.hypotheses),
        )
        row = mixture.choose(self.hypotheses, weights, self._chosen[0], poses, surface)
        self._bury(row)
        self._chosen = self.hypotheses[row : row + 1].copy()
        chosen = self._chosen[0]
        self._probabilities, self._moments = mixture.uncertainty(
            self.hypotheses, weights, chosen, poses, surface
        )

        effects = forces.effects_of(chosen, body_maps(self._channels, poses), surface.bodies)
        residual, precision = frame["residual"], np.linalg.inv(frame["sensor"] + frame["model"])
        self._error = residual - effects.sum(axis=0)
        left = self._error @ precision @ self._error
        self._misfit = float(chosen["misfit"])
        self._explained = left < max(_UNEXPLAINED * (residual @ precision @ residual), 4 * self._gate)

        faces = chosen["faces"][: len(effects)]
        places = in_root(
            poses, surface.bodies[faces], chosen["states"][chosen["frames"] - 1, : len(faces), :3]
        )
        found = [Track(self._time, *parts) for parts in zip(places.tolist(), effects, strict=True)]
        self._tracks = associate(self._tracks, found, precision)
        self._births = sorted(track.born for track in self._tracks)[1:]
        self._names = [self._links[link] for link in surface.links[faces]]

    def _bury(self, row: int) -> None:
        """A chosen contact that has died leaves the window, and the dead of every hypothesis leave it."""
        chosen = self.hypotheses[row]
        if (
            chosen["count"] < 2
            or chosen["existence"][k := chosen["existence"][: chosen["count"]].argmin()] > 0.5
        ):
            return
        states = chosen["states"][: chosen["frames"], k]
        pushes = states[:, DIRECTION:SIZE] * states[:, SIZE, None]
        self._window.subtract(self._surface.bodies[chosen["faces"][k]], states[:, POINT:DIRECTION], pushes)
        for hypothesis in self.hypotheses:
            if (
                hypothesis["count"] > 1
                and hypothesis["existence"][k := hypothesis["existence"][: hypothesis["count"]].argmin()]
                <= 0.5
            ):
                drop_contact(hypothesis, k)
        self._search.forget(self.hypotheses[row : row + 1].copy())

    def _report(self, observation: Observation) -> list[Contact] | Fault:
        reporting, self._contacts = bool(self._contacts), []
        if self._explained:
            self._explained_at = self._time
        waited = self._time - self._explained_at > _PATIENCE
        if not len(self.hypotheses):
            return _NO_PROPOSALS if waited else _SEARCHING
        table, misfit = forces.follow(
            self._chosen, self._error, self._fixed, *observation[:4], *observation.noise
        )
        self._surprised = max(misfit, self._misfit) > self._gate
        if not self._explained and (waited or not reporting):
            return _MISMATCH if waited else _SEARCHING
        for k, (track, values) in enumerate(zip(self._tracks, table.tolist(), strict=True)):
            least = self._settings.min_force * (_RELEASE if track.reported else 1.0)
            track.reported = math.hypot(*values[forces.FORCE : forces.NORMAL]) >= least
            if track.reported:
                track.id = next(self._ids) if track.id < 0 else track.id
                position, force, normal = table[k].reshape(3, 3)
                self._contacts.append(
                    Contact(
                        track.id,
                        self._names[k],
                        position,
                        force,
                        normal,
                        self._moments[k],
                        float(self._probabilities[k]),
                    )
                )
        if not self._contacts and not self._explained:
            return _SEARCHING  # too light a force is no all-clear, unless it explains the residual
        self._contacts.sort(key=lambda contact: contact.id)
        return self._contacts
