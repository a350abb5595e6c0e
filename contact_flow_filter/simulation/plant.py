"""The arm in MuJoCo, with its joints and servo. It shares no dynamics code with the observer."""

import copy
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from contact_flow_filter.errors import RobotError
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.simulation.installation import FRICTION_SHAPES, Installation
from contact_flow_filter.simulation.scenarios import PERIOD
from contact_flow_filter.simulation.stepping import DRIVE, Engine, advance
from contact_flow_filter.values import WRENCH, Array

_ROOT = "root of the arm"  # MuJoCo would take a link named "world" for its own
_TOOL = "frame of the tool's body"
_LOAD = "load in the hand"
_NO_MASS = 1e-9  # [kg]
_MOST_MASS_ERROR = 0.25
_MOTOR_INERTIA = 1.5  # [kg·m²] of the first joint, seen through its gear
_SERVO_DAMPING = 0.7  # of the critical
_SLIDE_RADIUS = 0.1  # [m] a prismatic joint has the drive of a revolute one, through a pinion of this size
_STIFFEST_BRISTLE = 10000.0  # [N·m/rad]


class Motion(NamedTuple):
    """What flawless sensors would read, with a row for each millisecond."""

    position: Array
    """At the motors, as is `velocity`."""
    velocity: Array
    effort: Array
    wrenches: Array
    """The load on the base; then, for torque sensors with cross-talk, that on each joint in its frame."""
    wrist: Array | None
    """The load on a wrist sensor, in its frame."""


class Plant:
    def __init__(self, arm: Arm, installation: Installation, position: Array, carries: bool = False) -> None:
        """The arm starts at rest, with its motors at `position`. If it `carries`, it can `hold` a load."""
        self._name = arm.name
        self._model = model = _compile(arm, bool(installation.torque_crosstalk), carries)
        self._data = data = mujoco.MjData(model)
        # The last is MuJoCo's world, which stands for no body.
        tool = [] if arm.wrist_pose is None else [model.body(_TOOL).id]
        self._bodies, self._has_wrist = (
            np.array([model.body(_ROOT).id, *model.jnt_bodyid, *tool, 0]),
            bool(tool),
        )
        model.opt.gravity = _tilted(installation)
        _misweigh(model, self._bodies[: arm.joint_count + 1], installation)
        mujoco.mj_setConst(model, data)
        self._shape = FRICTION_SHAPES.index(installation.friction_shape)
        self._drives = drives = _drives(arm, installation, self._typical_inertias(arm))
        if math.isfinite(installation.stiffness):
            model.dof_armature = 1 / (1 / drives["coupling"] + 1 / drives["motor_inertia"])
        drives["position"] = data.qpos = position
        output = position + drives["gear_error"] * np.sin(drives["gear_order"] * position)
        for _ in range(5):  # the links sag
            mujoco.mj_forward(model, data)
            drives["torque"] = data.qfrc_bias
            data.qpos = output - data.qfrc_bias / drives["stiffness"]
        views = {name: getattr(data, name) for name in Engine._fields[2:]}
        self._engine = Engine(model._address, data._address, **views | {"xmat": data.xmat.reshape(-1, 3, 3)})
        self.expect([])

    def expect(self, stiffnesses: Sequence[float]) -> None:
        """Begin a trial with these contacts: a ball's stiffness [N/m], or 0 for a given force."""
        self._balls = np.array([[k, 0.0, np.nan, np.nan, np.nan] for k in stiffnesses]).reshape(-1, 5)

    def hold(self, centre: Array, side: float) -> None:
        """The load is a cube with this centre in the last body."""
        self._load, self._spread = self._model.body(_LOAD), side**2 / 6
        self._load.ipos, self._load.sameframe = centre, 0  # or MuJoCo keeps it at the body's origin

    def follow(self, commands: Array, bodies: Array, loads: Array, masses: Array | None = None) -> Motion:
        """Take a step for each row of `commands` (position, velocity, acceleration).

        `loads` has each contact's point, force, normal and moment on one of `bodies` (-1 for none), and is
        turned from that body's frame into the root link. `masses` has what the hand bears of its load.
        """
        joints, wrenches = np.empty(commands.shape), np.empty((len(commands), self._model.nsensordata))
        touched = self._bodies[bodies]
        changes = [] if masses is None else (np.flatnonzero(np.diff(masses)) + 1).tolist()
        for part in itertools.starmap(slice, itertools.pairwise([0, *changes, len(commands)])):
            if masses is not None:
                self._bear(max(masses[part.start], _NO_MASS))
            inputs, outputs = (commands[part], touched[part], loads[part]), (joints[part], wrenches[part])
            advance(self._engine, self._drives, self._shape, *inputs, self._balls, *outputs)
        if self._data.warning.number.any():
            raise RobotError(
                f"The simulation of '{self._name}' diverged. Check the URDF's masses and inertias."
            )
        wrenches, wrist = np.hsplit(wrenches, [-WRENCH]) if self._has_wrist else (wrenches, None)
        return Motion(joints[:, 0], joints[:, 1], joints[:, 2], wrenches, wrist)

    def _bear(self, mass: float) -> None:
        body, change = self._load.id, mass - self._load.mass[0]
        self._load.mass, self._load.inertia = mass, mass * self._spread
        while body:
            self._model.body_subtreemass[body] += change
            body = self._model.body_parentid[body]

    def _typical_inertias(self, arm: Arm) -> Array:
        """What each joint has to move, on average over some poses."""
        poses = np.random.default_rng(0).uniform(arm.lower, arm.upper, (8, arm.joint_count))
        total, column = np.zeros((2, arm.joint_count))
        for self._data.qpos in poses:
            mujoco.mj_forward(self._model, self._data)
            for unit in np.eye(arm.joint_count):
                mujoco.mj_mulM(self._model, self._data, column, unit)
                total += unit * column
        return np.array(total / len(poses))


def _compile(arm: Arm, joint_loads: bool, carries: bool) -> mujoco.MjModel:
    spec = mujoco.MjSpec.from_string(_bare_urdf(arm))
    spec.compiler.fusestatic, spec.compiler.balanceinertia = False, True
    sensed = [spec.body(_ROOT), *(spec.joint(name).parent for name in arm.joint_names if joint_loads)]
    if arm.wrist_pose is not None:
        sensed.append(spec.body(arm.last_link))
        back = np.linalg.inv(arm.wrist_pose)
        turn = np.roll(Rotation.from_matrix(back[:3, :3]).as_quat(), 1)
        sensed[-1].add_body(name=_TOOL, pos=back[:3, 3], quat=turn)
    if carries:
        hand = spec.joint(arm.joint_names[-1]).parent if arm.wrist_pose is None else spec.body(_TOOL)
        hand.add_body(
            name=_LOAD, mass=_NO_MASS, inertia=[_NO_MASS] * 3, ipos=[0, 0, 0], explicitinertial=True
        )
    for number, body in enumerate(sensed):
        body.add_site(name=(site := f"sensor {number}"))
        for kind in (mujoco.mjtSensor.mjSENS_FORCE, mujoco.mjtSensor.mjSENS_TORQUE):
            spec.add_sensor(type=kind, objtype=mujoco.mjtObj.mjOBJ_SITE, objname=site)
    model = spec.compile()
    model.opt.timestep = PERIOD
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT.value
    return model


def _tilted(installation: Installation) -> Array:
    axis = np.cross(installation.gravity, installation.stream("tilt").normal(size=3))
    turn = installation.tilt * axis / (np.linalg.norm(axis) or 1.0)
    return np.array(Rotation.from_rotvec(turn).apply(np.array(installation.gravity, float)))


def _misweigh(model: mujoco.MjModel, bodies: Array, installation: Installation) -> None:
    factors = np.full(model.nbody, installation.mass_scale)
    factors[bodies] *= 1 + installation.mass_error * installation.deviates(model.nv)[0]
    factors = np.clip(factors, 1 - _MOST_MASS_ERROR, 1 + _MOST_MASS_ERROR)
    shifts, stretches = installation.stream("links").uniform(-1, 1, (2, model.nbody, 3))
    model.body_mass *= factors
    model.body_inertia *= factors[:, None] * (1 + installation.inertia_error * stretches)
    model.body_ipos[1:] += installation.centre_error * shifts[1:]
    model.body_sameframe = model.site_sameframe = 0  # else MuJoCo may take a centre to be where it was


def _drives(arm: Arm, installation: Installation, inertias: Array) -> Array:
    joints, rng = arm.joint_count, installation.stream("drives")
    taper, drives = installation.taper(joints), np.zeros(joints, DRIVE)
    radius = np.where(arm.chain.twists[:, 3:].any(axis=1), 1.0, _SLIDE_RADIUS)
    drives["stiffness"] = installation.stiffness * np.sqrt(taper) * rng.uniform(0.8, 1, joints) / radius**2
    drives["servo_stiffness"] = installation.servo_stiffness * taper
    if math.isfinite(installation.stiffness):
        drives["servo_stiffness"] /= radius**2
        motors = _MOTOR_INERTIA * taper**2 / radius**2
        drives["damping"] = installation.damping * drives["stiffness"]
        drives["servo_damping"] = (
            2 * _SERVO_DAMPING * np.sqrt(drives["servo_stiffness"] * (motors + inertias))
        )
        drives["motor_inertia"] = motors + _newmark(drives["servo_stiffness"], drives["servo_damping"])
        drives["gear_error"] = installation.gear_error * radius
        drives["gear_order"] = installation.gear_orders(joints) / radius
    drives["coulomb"] = installation.friction * taper * rng.uniform(0.6, 1, joints) / radius
    drives["viscous"] = installation.viscous_friction * drives["coulomb"] / radius
    drives["load_friction"] = installation.load_friction
    # A bristle that is stiffer than its joint would need a shorter step.
    drives["bristle_stiffness"] = np.minimum(drives["stiffness"], _STIFFEST_BRISTLE / radius**2)
    if installation.friction and installation.friction_shape in ("dahl", "relaxing"):
        soft = drives["coulomb"] / (installation.presliding * radius)
        drives["bristle_stiffness"] = np.minimum(drives["bristle_stiffness"], soft)
    if math.isfinite(installation.stiffness):
        # Without the bristle's part, a light link would chatter, and shake its friction off.
        stuck = drives["stiffness"] + 2 * drives["bristle_stiffness"] * (installation.friction > 0)
        drives["coupling"] = _newmark(stuck, drives["damping"] + drives["viscous"])
    drives["friction_speed"], drives["relaxation"] = (
        installation.friction_speed * radius,
        installation.relaxation,
    )
    return drives


def _newmark(stiffness: Array, damping: Array) -> Array:
    """The inertia that stands for a spring and damper's change within a step."""
    return stiffness * PERIOD**2 / 4 + damping * PERIOD / 2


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
