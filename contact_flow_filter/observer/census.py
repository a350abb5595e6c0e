"""Finding the arm among a description's chains, by the joint states that are published."""

from typing import Any

from contact_flow_filter.observer.messages import sensed_joints
from contact_flow_filter.robot.chains import WHOLE_ARM, choose_chain, undecided_joints
from contact_flow_filter.robot.tree import Tree
from contact_flow_filter.robot.urdf import Urdf

LISTENING = 0.5
"""After the first joint state of one chain, those of another have come within this time [s]."""


class Census:
    def __init__(self, urdf: Urdf, with_effort: bool) -> None:
        self._tree, self._with_effort = Tree(urdf), with_effort
        self.undecided = undecided_joints(self._tree)
        """Empty if the description alone tells which chain is the arm."""
        self.groups: set[frozenset[str]] = set()
        """Of those joints, the ones that came in one message, with efforts if those are used."""

    def add(self, message: Any) -> None:
        """Anything shaped like a `sensor_msgs/JointState`."""
        if group := sensed_joints(message, self._with_effort) & self.undecided:
            self.groups.add(frozenset(group))

    def joints(self) -> tuple[str, ...]:
        """Raises a `RobotError` that lists the chains, if several remain.

        An arm's joints come together, so a torso in a message of its own is no part of it.
        """
        most = max(map(len, self.groups), default=0)
        published = {name for group in self.groups if 2 * len(group) > min(most, WHOLE_ARM) for name in group}
        return tuple(joint.name for joint in choose_chain(self._tree, published=published))
