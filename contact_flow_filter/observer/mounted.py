"""The observer of an arm that a rail, a lift or a torso may carry."""

from collections import deque
from collections.abc import Mapping

import numpy as np

from contact_flow_filter.observer.observer import Observer
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.dynamics import Dynamics
from contact_flow_filter.robot.mount import Mount, Placement
from contact_flow_filter.settings import Settings
from contact_flow_filter.values import WRENCH, Array, Fault, Observation

_NOISE = 3.0  # chi-square for each channel that noise stays under
_EVIDENT = 16.0  # chi-square that an acceleration must explain: four standard deviations
_MISFIT = 0.02  # share of that which wrong masses leave unexplained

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
        self.pose: Array | None = None
        """Of the carried frame in the root link, at the last observation; None if nothing carries the arm."""
        self._dynamics = Dynamics(arm, settings.gravity)
        self._channels = slice(0 if settings.use_base_wrench else WRENCH, None)
        self._placement: Placement | None = None
        self._residuals: deque[tuple[float, Array]] = deque(maxlen=4096)

    def reset(self) -> None:
        """Forget the mount's positions."""
        self._mount.reset()
        self._residuals.clear()

    def add_other_joints(self, time: float, positions: Mapping[str, float]) -> None:
        self._mount.add(time, positions)

    def add_joints(
        self, time: float, position: Array, effort: Array, velocity: Array | None
    ) -> Observation | Fault:
        if not self.joint_names:
            return self._observer.add_joints(time, position, effort, velocity)
        placement = self._mount.at(time)
        if isinstance(placement, Fault):
            return placement
        if placement is not self._placement:
            self._observer.dynamics.move_base(placement.gravity, placement.twist)
            self._placement, self.pose = placement, placement.pose
        observation = self._observer.add_joints(time, position, effort, velocity)
        if isinstance(observation, Fault):
            return observation
        residuals = self._residuals
        residuals.append((time, observation.residual.copy()))
        while not 0 <= time - residuals[0][0] <= placement.delay:
            residuals.popleft()
        return self._judge(observation, placement, residuals[0][1]) if observation.touched else observation

    def _judge(self, observation: Observation, placement: Placement, confirmed: Array) -> Observation | Fault:
        """`confirmed` is the residual at the last instant whose acceleration the positions have shown."""
        noise, residual = observation.noise, observation.residual
        inertia, _ = self._dynamics.terms(observation.lagged_position, 0 * observation.position)
        loads = inertia[self._channels, :WRENCH] @ placement.screws  # of each joint's unit acceleration
        limit = _NOISE * len(residual)
        if placement.doubts.any():
            plain = residual @ np.linalg.solve(noise.sensor + noise.model, residual)
            noise = noise._replace(model=noise.model + (loads * placement.doubts**2) @ loads.T)
            left = residual @ np.linalg.solve(noise.sensor + noise.model, residual)
            if left < min(limit, plain / 2):
                return observation._replace(noise=noise, touched=False)
            observation = observation._replace(noise=noise)
        change = residual - confirmed
        weighted = np.linalg.solve(2 * noise.sensor + noise.model, np.column_stack([change, loads]))
        shared = change @ weighted[:, 1:]
        explained = shared @ np.linalg.lstsq(loads.T @ weighted[:, 1:], shared, rcond=1e-9)[0]
        left = change @ weighted[:, 0] - explained
        if explained > max(_EVIDENT, 3 * left) and left < limit + _MISFIT * explained:
            return _UNCONFIRMED
        return observation
