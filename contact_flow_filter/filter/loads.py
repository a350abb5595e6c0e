"""A push that may be on a load in the hand, whose shape is not known.

No sensor feels where along its line a force acts. So a load that meets a wall reads as a push on the hand,
where that line goes on into it.
"""

import numpy as np

from contact_flow_filter.filter.hypothesis import DIRECTION, POINT, TWIST, Record
from contact_flow_filter.values import Array

_REACHES = 0.03, 0.07  # [m] from its centre: the least and the most of what fits in a gripper
_EXPOSED = 0.8  # of the pushes whose line meets both, the share that is on the load, which juts out


def doubt_pushes_on_hand(
    chosen: Record,
    centre: Array,
    poses: Array,
    bodies: Array,
    hand: int,
    moments: Array,
    probabilities: Array,
) -> None:
    """Move part of their belief out along their lines, in what `mixture.summarise` gave. `hand` is a body."""
    for k, state in enumerate(chosen["states"][chosen["frames"] - 1, : chosen["count"]]):
        if bodies[chosen["faces"][k]] >= hand and not chosen["grasps"][k]:
            offset, outwards = centre - state[POINT:DIRECTION], -state[DIRECTION:TWIST]
            along = max(offset @ outwards, 0.0)
            share = np.interp(np.linalg.norm(offset - along * outwards), _REACHES, (_EXPOSED, 0.0))
            step = (along + _REACHES[0]) * poses[hand, :3, :3] @ outwards
            moments[k] += share * np.outer(step, step)
            probabilities[k] *= 1 - share
