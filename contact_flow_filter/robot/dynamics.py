"""The arm's dynamics on a floating base: the base wrench, the joint torques, then any wrist wrench."""

import numpy as np
import pinocchio as pin

from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.settings import Payload, Triple
from contact_flow_filter.values import WRENCH, Array

BODY_PARAMETERS = 10
"""Mass, first moments, and the inertia about the body's origin (xx, xy, yy, xz, yz, zz)."""


class Dynamics:
    def __init__(self, arm: Arm, gravity: Triple, about: Triple = (0.0, 0.0, 0.0)) -> None:
        """The base's moment is taken `about` a point in the root link."""
        self._model = arm.model.copy()
        self._shift = shift = pin.SE3(np.eye(3), -np.array(about))
        self._model.jointPlacements[2] = shift * self._model.jointPlacements[2]
        self._model.inertias[1] = shift.act(self._model.inertias[1])
        self._model.gravity.linear = np.array(gravity)
        self._data = self._model.createData()
        self._bare_last_body = self._model.inertias[-1].copy()
        self._position = pin.neutral(self._model)
        self._velocity, self._acceleration = np.zeros((2, self._model.nv))
        self.size = len(self._velocity)
        self.joints = slice(WRENCH, WRENCH + arm.joint_count)
        """Among the coordinates."""
        self._joints = (
            self._position[7 : 7 + arm.joint_count],
            self._velocity[self.joints],
            self._acceleration[self.joints],
        )
        self.into_last_body = pin.SE3(np.eye(4) if arm.wrist_pose is None else arm.wrist_pose).inverse()
        """From the last joint's child link to the frame of the last body's parameters."""
        self.parameters = np.array([inertia.toDynamicParameters() for inertia in self._model.inertias[2:]])
        """Of each moving body, as the URDF has them."""
        self.carry(Payload())

    def carry(self, payload: Payload) -> None:
        self._model.inertias[-1] = self._bare_last_body + self.inertia_of(payload)
        self.nominal = np.concatenate([inertia.toDynamicParameters() for inertia in self._model.inertias[1:]])
        """What `regressor` multiplies: the base's parameters too, and the payload's."""

    def inertia_of(self, payload: Payload) -> pin.Inertia:
        return self.into_last_body.act(pin.Inertia(payload.mass, np.array(payload.com), np.zeros((3, 3))))

    def move_base(self, gravity: Array, twist: Array) -> None:
        """For an arm on a moving mount; until this is called, the base stands still.

        `gravity` is gravity less the base's spatial acceleration. Both have the linear part first.
        """
        self._model.gravity = self._shift.act(pin.Motion(gravity))
        self._velocity[:WRENCH] = self._shift.act(pin.Motion(twist)).vector

    def terms(self, position: Array, velocity: Array) -> tuple[Array, Array]:
        """The inertia matrix, and what gravity and the velocity alone take."""
        self._joints[0][:], self._joints[1][:] = position, velocity
        inertia = pin.crba(self._model, self._data, self._position)
        return inertia, pin.nonLinearEffects(self._model, self._data, self._position, self._velocity)

    def regressor(self, position: Array, velocity: Array, acceleration: Array) -> Array:
        """Inverse dynamics as a linear map of each body's parameters, the base's first."""
        self._joints[0][:], self._joints[1][:], self._joints[2][:] = position, velocity, acceleration
        return pin.computeJointTorqueRegressor(
            self._model, self._data, self._position, self._velocity, self._acceleration
        )
