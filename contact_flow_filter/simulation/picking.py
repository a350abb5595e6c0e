"""Pick and place: a load is gripped, lifted, carried and set down, around another kind of trial."""

import numpy as np

from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.fingers import shifted
from contact_flow_filter.robot.grip import Grip
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.simulation.scenarios import Hold, Push, Trial, smooth_step, ticks
from contact_flow_filter.simulation.work import between
from contact_flow_filter.values import Array

HANDLING = 2.0
"""[s] at each end of a trial: half of it for the fingers, and half to lift or lower."""
_MASSES = (0.2, 2.0)  # [kg]
_SIDES = (0.04, 0.1)  # [m]
_OFF_CENTRE = 0.02  # [m] along each axis, at most
_TRANSFERS = (0.05, 0.3)  # [s] in which the weight passes between the support and the hand
_FINGERS = (0.2, 0.5)  # [s] before the fingers start to close, and that they take


def handled(
    arm: Arm, surface: Surface, grip: Grip, carrying: Trial, lifts: Array, rng: np.random.Generator
) -> Trial:
    """`carrying` is at rest while the load is handled. `lifts` are the joints' travels at its two ends."""
    times = ticks(len(carrying.positions) / 1000)
    from_ends = np.minimum(times, times[-1] - times)
    lifted = smooth_step(from_ends / (HANDLING / 2) - 1)
    positions = carrying.positions - (1 - lifted) * np.where(times < HANDLING, *lifts)

    squeeze = rng.uniform(0.3, 0.7) * smooth_step((from_ends[:, 0] - _FINGERS[0]) / _FINGERS[1])
    fingers = {name: at + squeeze * (grip.closed[name] - at) for name, at in grip.opened.items()}
    shifts = grip.shifts_at({name: column[len(times) // 2] for name, column in fingers.items()})
    side, borne = (
        rng.uniform(*_SIDES),
        smooth_step((from_ends[:, 0] - HANDLING / 2) / between(*_TRANSFERS, rng)),
    )
    centre = grip.point(shifts) + _OFF_CENTRE * rng.uniform(-1, 1, 3) + grip.axis * side / 2 * (not fingers)
    cues = np.zeros(len(times), bool)
    cues[np.searchsorted(times[:, 0], [_FINGERS[0], times[-1, 0] - HANDLING])] = not fingers

    def placed(push: Push) -> Push:
        if push.stiffness:  # on the load, which has no faces: the hand's gives only the direction
            return push._replace(points=0 * push.points + centre + side / 2 * surface.normals[push.faces])
        shift = shifts.get(list(arm.links)[surface.links[push.faces[0]]], np.eye(4))
        return push._replace(points=shifted(shift, push.points), forces=push.forces @ shift[:3, :3].T)

    hold = Hold(between(*_MASSES, rng) * borne, centre, side, fingers, cues)
    return Trial(positions, list(map(placed, carrying.pushes)), hold)
