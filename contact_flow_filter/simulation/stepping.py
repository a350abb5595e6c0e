"""The plant's inner loop: servo, joints and contacts around MuJoCo's C functions, with no Python in it."""

import ctypes
import math
from typing import NamedTuple

import mujoco
import numpy as np
from numba import types

from contact_flow_filter import compiled as c
from contact_flow_filter.simulation.installation import FRICTION_SHAPES
from contact_flow_filter.simulation.scenarios import FRICTION, PERIOD
from contact_flow_filter.values import Array

# The kernel links to MuJoCo by name, so it can be kept on disk. This makes the names visible.
ctypes.CDLL(mujoco._functions.__file__, ctypes.RTLD_GLOBAL)
_ADDRESS = types.uintp
_mj_step1 = types.ExternalFunction("mj_step1", types.void(_ADDRESS, _ADDRESS))
_mj_step2 = types.ExternalFunction("mj_step2", types.void(_ADDRESS, _ADDRESS))
_mj_mul_m = types.ExternalFunction("mj_mulM", types.void(*[_ADDRESS] * 4))
_mj_apply_ft = types.ExternalFunction("mj_applyFT", types.void(*[_ADDRESS] * 5, types.intc, _ADDRESS))

_STICKING, _SMOOTH, _RELAXING = map(FRICTION_SHAPES.index, ("sticking", "smooth", "relaxing"))
_BREAKAWAY = 0.3  # sticking friction's peak, beyond its sliding value
_SERVO = 60.0  # [1/s] of a rigid arm
_BALL_DAMPING = 0.5  # [s/m] in Hunt and Crossley's law
_BALL_SHEAR = 0.5  # a ball's stiffness across its normal, as a share of that along it


class Engine(NamedTuple):
    """The addresses of MuJoCo's model and data, and views of the data."""

    model: int
    data: int
    qpos: Array
    qvel: Array
    qacc: Array
    qfrc_bias: Array
    qfrc_applied: Array
    xfrc_applied: Array
    xpos: Array
    xipos: Array
    xmat: Array
    sensordata: Array


DRIVE = np.dtype(
    [
        (name, float)
        for name in (
            *("stiffness", "damping", "coupling", "motor_inertia", "servo_stiffness", "servo_damping"),
            *("gear_error", "gear_order", "coulomb", "viscous", "load_friction", "bristle_stiffness"),
            *("friction_speed", "relaxation", "position", "velocity", "torque", "bristle"),
        )
    ]
)
"""One joint. The last four are its state: the motor's motion, the sensor's torque, and the friction as a
share of Coulomb's. `coupling` is the torque for each rad/s² of wind-up that Newmark's rule adds to the
spring's: it keeps a light wrist stable at a millisecond, and takes no energy out of the ringing."""


@c.kernel
def advance(
    engine: Engine,
    drives: Array,
    shape: int,
    commands: Array,
    bodies: Array,
    loads: Array,
    balls: Array,
    joints: Array,
    wrenches: Array,
) -> None:
    """One step for each row of `commands` (position, velocity, acceleration).

    `loads` holds the point, force, normal and moment of each contact on one of MuJoCo's `bodies` (0 for
    none), and is turned from that body's frame into the root link. `joints` gets the position, velocity and
    torque before each step, and `wrenches` MuJoCo's sensors.
    """
    count, elastic = len(drives), math.isfinite(drives[0].stiffness)
    external, wanted, inertial, motor = np.zeros(count), np.zeros(count), np.zeros(count), np.zeros(count)
    friction = np.zeros(count)
    for tick in range(len(commands)):
        _mj_step1(engine.model, engine.data)
        external[:] = 0.0
        engine.xfrc_applied[:] = 0.0
        for k in range(bodies.shape[1]):
            if bodies[tick, k]:
                _apply(engine, bodies[tick, k], loads[tick, k], balls[k], external)
        command = commands[tick]
        for j in range(count):
            drive = drives[j]
            wanted[j] = command[2, j]
            if not elastic:
                drive.position, drive.velocity = engine.qpos[j], engine.qvel[j]
                error = command[0, j] + external[j] / drive.servo_stiffness - drive.position
                wanted[j] += _SERVO * (2 * (command[1, j] - drive.velocity) + _SERVO * error)
            friction[j] = _friction(drives, j, shape, engine.qvel[j])
        _mj_mul_m(engine.model, engine.data, inertial.ctypes.data, wanted.ctypes.data)
        for j in range(count):
            drive, needed = drives[j], inertial[j] + engine.qfrc_bias[j]
            if elastic:
                motor[j] = needed + drive.motor_inertia * command[2, j]
                motor[j] += drive.servo_stiffness * (command[0, j] - drive.position)
                motor[j] += drive.servo_damping * (command[1, j] - drive.velocity)
                output = drive.position + drive.gear_error * math.sin(drive.gear_order * drive.position)
                spring = drive.stiffness * (output - engine.qpos[j])
                spring += drive.damping * (drive.velocity - engine.qvel[j])
                share = drive.coupling / (drive.motor_inertia + drive.coupling)
                drive.torque = spring + share * (motor[j] - spring)
            else:
                drive.torque = needed - external[j] + friction[j]
            engine.qfrc_applied[j] = drive.torque - friction[j]
        _mj_step2(engine.model, engine.data)
        for j in range(count):
            drive = drives[j]
            joints[tick, 0, j], joints[tick, 1, j] = drive.position, drive.velocity
            if elastic:
                armature = drive.coupling * drive.motor_inertia / (drive.motor_inertia + drive.coupling)
                drive.torque -= armature * engine.qacc[j]
                drive.velocity += PERIOD * (motor[j] - drive.torque) / drive.motor_inertia
                drive.position += PERIOD * drive.velocity
            joints[tick, 2, j] = drive.torque
        for i in range(len(engine.sensordata)):
            wrenches[tick, i] = -engine.sensordata[i]


@c.inner_kernel
def _friction(drives: Array, joint: int, shape: int, velocity: float) -> float:
    """A bristle that bends with the link and slips as `shape` says, and a viscous part."""
    drive = drives[joint]
    bound = drive.coulomb + drive.load_friction * abs(drive.torque)
    if bound == 0.0:
        return 0.0
    bend = PERIOD * drive.bristle_stiffness / bound  # for each rad/s
    bent, speed = drive.bristle + bend * velocity, abs(velocity) + 1e-12
    if shape == _STICKING:
        peak = 1.0 + _BREAKAWAY * math.exp(-((speed / drive.friction_speed) ** 2))
        drive.bristle = min(max(bent, -peak), peak)
    elif shape == _SMOOTH:
        drive.bristle = bent / (1.0 + bend * speed / math.tanh(speed / drive.friction_speed))
    else:
        drive.bristle = bent / (
            1.0 + bend * speed + (PERIOD / drive.relaxation if shape == _RELAXING else 0.0)
        )
    return float(bound * drive.bristle + drive.viscous * velocity)


@c.inner_kernel
def _apply(engine: Engine, body: int, load: Array, ball: Array, external: Array) -> None:
    rotation = engine.xmat[body]
    point = c.add(c.rotate(rotation, c.vector(load[0])), c.vector(engine.xpos[body]))
    force, normal = c.rotate(rotation, c.vector(load[1])), c.rotate(rotation, c.vector(load[2]))
    if ball[0]:
        force = _press(ball, point, normal)
    c.store(load[0], 0, point)
    c.store(load[1], 0, force)
    c.store(load[2], 0, normal)
    c.store(load[3], 0, c.rotate(rotation, c.vector(load[3])))
    at, along, about = load[0].ctypes.data, load[1].ctypes.data, load[3].ctypes.data
    _mj_apply_ft(engine.model, engine.data, along, about, at, body, external.ctypes.data)
    total, moment = engine.xfrc_applied[body], c.cross(c.subtract(point, c.vector(engine.xipos[body])), force)
    c.store(total, 0, c.add(c.vector(total), force))
    c.store(total, 3, c.add(c.add(c.vector(total, 3), moment), c.vector(load[3])))


@c.inner_kernel
def _press(ball: Array, point: c.Vector, normal: c.Vector) -> c.Vector:
    """The force of a soft ball, which keeps to the spot that it first met.

    `ball` is its stiffness, its last dent, and where its skin was at rest (NaN until it is met).
    """
    if math.isnan(ball[2]):
        c.store(ball, 2, point)
    moved = c.subtract(point, c.vector(ball, 2))
    dent = c.dot(moved, normal)
    pressure = ball[0] * max(dent, 0.0) * max(1.0 + _BALL_DAMPING * (dent - ball[1]) / PERIOD, 0.0)
    ball[1] = dent
    across = c.add(moved, normal, -dent)
    shear = min(_BALL_SHEAR * ball[0], 0.8 * FRICTION * pressure / (c.norm(across) + 1e-12))
    return c.add(c.scale(normal, -pressure), across, -shear)
