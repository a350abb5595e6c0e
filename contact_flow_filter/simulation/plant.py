"""The arm in MuJoCo, under a stiff servo. It shares no dynamics code with the observer."""

import copy
from collections.abc import Sequence
from xml.etree import ElementTree

import mujoco
import numpy as np

from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.simulation.scenarios import PERIOD
from contact_flow_filter.values import Array

_ROOT = "root of the arm"  # MuJoCo would take a link named "world" for its own
_SERVO = 60.0  # [1/s]
_STIFFNESS = 20000.0  # [N·m/rad] with which the servo yields to a push


class Plant:
    def __init__(
        self,
        arm: Arm,
        gravity: Sequence[float],
        mass_factors: Array,
        position: Array,
        flexible: bool,
        friction: float,
    ) -> None:
        spec = mujoco.MjSpec.from_string(_bare_urdf(arm))
        spec.compiler.fusestatic, spec.compiler.balanceinertia = False, True
        spec.body(_ROOT).add_site(name="base")
        for kind in (mujoco.mjtSensor.mjSENS_FORCE, mujoco.mjtSensor.mjSENS_TORQUE):
            spec.add_sensor(type=kind, objtype=mujoco.mjtObj.mjOBJ_SITE, objname="base")
        self._model = model = spec.compile()
        model.opt.timestep, model.opt.gravity = PERIOD, gravity
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT.value
        self._bodies = [model.body(_ROOT).id, *model.jnt_bodyid]
        model.body_mass[self._bodies] *= mass_factors
        model.body_inertia[self._bodies] *= mass_factors[:, None]
        self._data = mujoco.MjData(model)
        mujoco.mj_setConst(model, self._data)
        self._data.qpos = position
        self._flexible, self._friction = flexible, friction
        self._sticking = self._external = np.zeros(model.nv)

    def step(
        self, command: Array, loads: Sequence[tuple[int, Array, Array, Array]]
    ) -> tuple[Array, Array, Array, Array, list[tuple[Array, Array, Array]]]:
        """Follow `command` (position, velocity, acceleration) under `loads` (body, point, force, normal).

        Returns the position, velocity, effort and base load before the step, and each load's vectors
        in the root link.
        """
        model, data = self._model, self._data
        mujoco.mj_step1(model, data)
        position, velocity = data.qpos.copy(), data.qvel.copy()
        external, effort, placed = np.zeros(model.nv), np.zeros(model.nv), []
        data.xfrc_applied = 0
        for body, point, force, normal in loads:
            index = self._bodies[body]
            rotation = data.xmat[index].reshape(3, 3)
            point, force, moment = rotation @ point + data.xpos[index], rotation @ force, np.zeros(3)
            mujoco.mj_applyFT(model, data, force, moment, point, index, external)
            mujoco.mju_cross(moment, point - data.xipos[index], force)
            data.xfrc_applied[index] += np.concatenate([force, moment])
            placed.append((point, force, rotation @ normal))
        error = command[0] + external / _STIFFNESS - position
        mujoco.mj_mulM(
            model,
            data,
            effort,
            command[2]
            + _SERVO * (2 * (0.15 if self._flexible else 1.0) * (command[1] - velocity) + _SERVO * error),
        )
        effort += data.qfrc_bias - external
        data.qfrc_applied = effort
        mujoco.mj_step2(model, data)
        if self._friction:
            effort = effort + self._friction * self._stick(velocity, external)
        if self._flexible:
            position, velocity = command[0], command[1]
        return position, velocity, effort, -data.sensordata, placed

    def _stick(self, velocity: Array, external: Array) -> Array:
        """Dahl's friction, from -1 to 1. Until it breaks away, it also takes a share of a changing push."""
        travel = np.where(abs(velocity) > 0.02, velocity * PERIOD / 0.005, 0.0)
        pushed = 0.25 * (external - self._external) / self._friction
        self._sticking = np.clip(self._sticking + travel - self._sticking * abs(travel) + pushed, -1, 1)
        self._external = external
        return self._sticking


def _bare_urdf(arm: Arm) -> str:
    """Masses and the arm's joints alone. Damping and friction act before a link-side sensor, so they go."""
    root = copy.deepcopy(arm.urdf.root)
    root[:] = root.findall("link") + root.findall("joint")
    for link in root.findall("link"):
        link[:] = link.findall("inertial")
    for joint in root.findall("joint"):
        joint[:] = [child for child in joint if child.tag in ("parent", "child", "origin", "axis")]
        if joint.get("name") not in arm.joint_names:
            joint.set("type", "fixed")
    return ElementTree.tostring(root, "unicode").replace(f'"{arm.root_link}"', f'"{_ROOT}"')
