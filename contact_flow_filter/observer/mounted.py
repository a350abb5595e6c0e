"""The observer of an arm that a rail, a lift or a torso may carry."""

from collections import deque
from collections.abc import Mapping

import numpy as np

from contact_flow_filter.observer.correction import FAINT_TOUCH
from contact_flow_filter.observer.observer import Observer
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.dynamics import Dynamics
from contact_flow_filter.robot.mount import Mount, Placement
from contact_flow_filter.settings import Settings
from contact_flow_filter.values import WRENCH, Array, Fault, Observation

_NOISE = 3.0  # chi-square for each channel that noise stays under
_EVIDENT = 16.0  # chi-square that an acceleration must explain: four standard deviations
_MISFIT = 0.01  # share of that which wrong masses leave unexplained
_SUDDEN = 0.015  # [s] in which a step of acceleration shows in the residual

_UNCONFIRMED = Fault("settling", "The arm's mount may be changing its speed; its next position will tell.")


class MountedObserver:
    """Tells an observer how its base moves. Observations are in the carried frame; see `robot.mount`.

    The arm feels an acceleration before the mount's positions show it. Its error loads the channels along
    known directions, so the noise is widened along those, and a sudden load along them is not yet a touch.
    """

    def __init__(self, observer: Observer, arm: Arm, settings: Settings) -> None:
        self._observer, self._mount = observer, Mount(arm, settings.gravity)
        self.joint_names = self._mount.joint_names
        """Of the mount."""
        observer.fixed_base = not self.joint_names
        self.pose: Array | None = None
        """Of the carried frame in the root link, at the last observation; None if nothing carries the arm."""
        self._dynamics = Dynamics(arm, settings.gravity)
        self._channels = observer.measured
        self._placement: Placement | None = None
        self._min_force = settings.filter.min_force
        self._past: deque[Observation] = deque(maxlen=4096)
        """Back to the last instant whose acceleration the positions have shown."""
        self._step = 0.0, 0.0  # time and size of the last sudden acceleration that they have not

    @property
    def stamp(self) -> float:
        """See `Observer.stamp`."""
        return self._observer.stamp

    def reset(self) -> None:
        """Forget the mount's positions."""
        self._mount.reset()
        self._past.clear()
        self._step = 0.0, 0.0

    def add_other_joints(self, time: float, positions: Mapping[str, float]) -> None:
        self._mount.add(time, positions)

    def add_joints(
        self, time: float, position: Array, effort: Array | None, velocity: Array | None
    ) -> Observation | Fault:
        if not self.joint_names:
            return self._observer.add_joints(time, position, effort, velocity)
        placement = self._mount.at(time)
        if isinstance(placement, Fault):
            self._observer.stamp = time
            return placement
        if placement is not self._placement:
            self._observer.dynamics.move_base(placement.gravity, placement.twist)
            self._placement, self.pose = placement, placement.pose
        observation = self._observer.add_joints(time, position, effort, velocity)
        if faint := observation is FAINT_TOUCH:
            observation = self._observer.observation()
        if isinstance(observation, Fault):
            return observation
        past = self._past
        past.append(observation._replace(time=time, residual=observation.residual.copy()))
        while not 0 <= time - past[0].time <= placement.delay:
            past.popleft()
        if not (faint or observation.touched):
            return observation
        judged = self._judge(observation._replace(touched=True), placement)
        return FAINT_TOUCH if faint and not isinstance(judged, Fault) and judged.touched else judged

    def _judge(self, observation: Observation, placement: Placement) -> Observation | Fault:
        time, noise, residual = observation.time, observation.noise, observation.residual
        inertia, _ = self._dynamics.terms(observation.lagged_position, 0 * observation.position)
        inertial = inertia[:, :WRENCH] @ placement.screws  # loads of each mount joint's unit acceleration
        loads = inertial[self._channels]
        if placement.doubts.any():
            plain = residual @ np.linalg.solve(noise.sensor + noise.model, residual)
            noise = noise._replace(model=noise.model + (loads * placement.doubts**2) @ loads.T)
            left = residual @ np.linalg.solve(noise.sensor + noise.model, residual)
            observation = observation._replace(noise=noise)
            if left < min(_NOISE * len(residual), plain / 2):
                return observation._replace(touched=False)

        def unannounced(before: Observation) -> float:
            """The acceleration since `before`, if one accounts for the change, and could pass for a push."""
            found = _acceleration(residual - before.residual, loads, 2 * noise.sensor + noise.model)
            force = np.linalg.norm(inertial[:3] @ found)
            return float(abs(found).max()) if force > self._min_force * before.touched else 0.0

        # A step hides among a push's own changes if it is looked for over a long time, so it is remembered.
        recent = next((past for past in reversed(self._past) if time - past.time >= _SUDDEN), self._past[0])
        if step := self._past[0].touched and unannounced(recent):
            self._step = time, step
        since, step = self._step
        waiting = 0 <= time - since < placement.delay and placement.doubts.max() < step / 4
        return _UNCONFIRMED if waiting or unannounced(self._past[0]) else observation


def _acceleration(change: Array, loads: Array, covariance: Array) -> Array:
    """The accelerations whose `loads` make up a `change` of the residual; zero if none do."""
    weighted = np.linalg.solve(covariance, np.column_stack([change, loads]))
    shared = change @ weighted[:, 1:]
    found = np.linalg.lstsq(loads.T @ weighted[:, 1:], shared, rcond=1e-9)[0]
    explained = shared @ found
    left = change @ weighted[:, 0] - explained
    fits = explained > max(_EVIDENT, 3 * left) and left < _NOISE * len(change) / 2 + _MISFIT * explained
    return np.array(found * fits)
