"""A description's links and joints, checked to be one tree."""

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from contact_flow_filter.errors import RobotError
from contact_flow_filter.robot.urdf import Urdf, numbers
from contact_flow_filter.values import Array

MAX_DEPTH = 500
"""Links from the root to a leaf. A humanoid has about 30."""
_MOVABLE = ("revolute", "continuous", "prismatic")
_LOCKED = ("fixed", "floating", "planar")  # joint states cannot hold the last two


class Joint(NamedTuple):
    name: str
    kind: str
    parent: str
    child: str
    element: ElementTree.Element

    @property
    def movable(self) -> bool:
        return self.kind in _MOVABLE

    @property
    def driver(self) -> str:
        """The joint whose published position moves this one: the one that it mimics, or else itself."""
        mimic = self.element.find("mimic")
        return self.name if mimic is None else mimic.get("joint", "")

    @property
    def twist(self) -> Array:
        """Its unit motion in its own frame, linear part first."""
        axis = numbers(self.element.find("axis"), "xyz", "1 0 0")
        if not axis.any():
            raise RobotError(f"Joint '{self.name}' has an axis of no length. Mend the URDF.")
        axis /= np.linalg.norm(axis)
        return np.append(axis, 0 * axis) if self.kind == "prismatic" else np.append(0 * axis, axis)


class Tree:
    def __init__(self, urdf: Urdf) -> None:
        self.source = urdf.source
        self.links: dict[str, ElementTree.Element] = {}
        self.joints: dict[str, Joint] = {}
        self.above: dict[str, Joint] = {}
        """For each link but the root, the joint that carries it."""
        self.below: dict[str, list[Joint]] = {}
        for link in urdf.root.findall("link"):
            if (name := link.get("name", "")) in self.links:
                raise RobotError(f"{self.source} has two links named '{name}'. Rename one.")
            self.links[name], self.below[name] = link, []
        for element in urdf.root.findall("joint"):
            self._add(element)
        roots = sorted(self.links.keys() - self.above.keys())
        if len(roots) != 1:
            raise RobotError(
                f"{self.source} must have one root link, but has {roots[:10]}. Join them with joints."
            )
        self.root = roots[0]
        depths = {self.root: 0}
        for joint in self.descend(self.root):
            depths[joint.child] = depths[joint.parent] + 1
            if depths[joint.child] > MAX_DEPTH:
                raise RobotError(
                    f"{self.source} has a chain of over {MAX_DEPTH} links, through '{joint.child}'. "
                    "Fix its links to a common parent."
                )
        if loop := sorted(self.links.keys() - depths.keys()):
            raise RobotError(f"The links {loop[:10]} in {self.source} hang on a loop of joints. Open it.")

    def descend(self, link: str) -> Iterator[Joint]:
        """All the joints beyond a link, depth first."""
        stack = self.below[link][::-1]
        while stack:
            yield (joint := stack.pop())
            stack += self.below[joint.child][::-1]

    def path(self, link: str) -> list[Joint]:
        """The joints from the root to a link."""
        joints = []
        while link != self.root:
            joints.append(self.above[link])
            link = joints[-1].parent
        return joints[::-1]

    def _add(self, element: ElementTree.Element) -> None:
        parent, child = (
            "" if (e := element.find(r)) is None else e.get("link", "") for r in ("parent", "child")
        )
        joint = Joint(element.get("name", ""), element.get("type", ""), parent, child, element)
        if joint.name in self.joints:
            raise RobotError(f"{self.source} has two joints named '{joint.name}'. Rename one.")
        if joint.kind not in _MOVABLE + _LOCKED:
            raise RobotError(
                f"Joint '{joint.name}' in {self.source} has the type '{joint.kind}'. "
                f"Use one of {', '.join(_MOVABLE + _LOCKED)}."
            )
        for role, link in (("parent", parent), ("child", child)):
            if link not in self.links:
                raise RobotError(
                    f"Joint '{joint.name}' in {self.source} has the {role} link '{link}', "
                    "which does not exist. Mend the URDF."
                )
        if child in self.above:
            raise RobotError(f"Link '{child}' in {self.source} has two parents. Keep one.")
        self.joints[joint.name] = self.above[child] = joint
        self.below[parent].append(joint)
