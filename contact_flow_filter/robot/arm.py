"""A serial arm: its chain of joints, and the rigid bodies between them."""

import copy
from collections.abc import Sequence
from xml.etree import ElementTree

import numpy as np
import pinocchio as pin

from contact_flow_filter.errors import RobotError
from contact_flow_filter.robot.kinematics import Chain
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.values import WRENCH, Array

MAX_JOINTS = 12
_MOVABLE = ("revolute", "continuous", "prismatic")


class Arm:
    """Body 0 is all that is fixed to the root link; body i is all that joint i alone carries.

    Joints off the chain, such as fingers, are locked at zero, and their links join the body they hang on.
    """

    def __init__(self, urdf: Urdf, joints: Sequence[str] = ()) -> None:
        self.urdf = urdf
        self.name = urdf.root.get("name", "arm")
        self.root_link = _root_link(urdf)
        self.joint_names = _chain(urdf, self.root_link, joints)
        self.model = _floating_model(urdf, self.joint_names)
        """Pinocchio's model, on a free base whose six coordinates come first."""
        self.lower = np.array(self.model.lowerPositionLimit[7:])
        self.upper = np.array(self.model.upperPositionLimit[7:])
        self.chain = _describe_chain(self.model)
        parent = "parentJoint" if hasattr(pin.Frame, "parentJoint") else "parent"  # Pinocchio 2, for numpy 1
        self.links: dict[str, tuple[int, Array]] = {
            frame.name: (getattr(frame, parent) - 1, np.array(frame.placement.homogeneous))
            for frame in self.model.frames
            if frame.type == pin.FrameType.BODY
        }
        """For each link, its body and its pose in that body."""

    @property
    def joint_count(self) -> int:
        return len(self.joint_names)


def _link(joint: ElementTree.Element, role: str) -> str:
    element = joint.find(role)
    return "" if element is None else element.get("link", "")


def _root_link(urdf: Urdf) -> str:
    links = {link.get("name", "") for link in urdf.root.findall("link")}
    children = set()
    for joint in urdf.root.findall("joint"):
        for role in ("parent", "child"):
            if _link(joint, role) not in links:
                raise RobotError(
                    f"Joint '{joint.get('name')}' in {urdf.source} has the {role} link "
                    f"'{_link(joint, role)}', which does not exist. Mend the URDF."
                )
        if _link(joint, "child") in children:
            raise RobotError(f"Link '{_link(joint, 'child')}' in {urdf.source} has two parents. Keep one.")
        children.add(_link(joint, "child"))
    roots = sorted(links - children)
    if len(roots) != 1:
        raise RobotError(f"{urdf.source} must have one root link, but has {roots}. Join them with joints.")
    return roots[0]


def _paths(urdf: Urdf, link: str) -> list[list[ElementTree.Element]]:
    """The movable joints on the way from `link` to each leaf that has any."""
    paths = []
    for joint in urdf.root.findall("joint"):
        if _link(joint, "parent") == link:
            own = [joint] if joint.get("type") in _MOVABLE and joint.find("mimic") is None else []
            paths += [own + rest for rest in _paths(urdf, _link(joint, "child")) or [[]] if own or rest]
    return paths


def _chain(urdf: Urdf, root_link: str, wanted: Sequence[str]) -> tuple[str, ...]:
    paths = [[joint.get("name", "") for joint in path] for path in _paths(urdf, root_link)]
    if wanted:
        chain = next(([n for n in path if n in wanted] for path in paths if set(wanted) <= set(path)), None)
        if chain is None:
            raise RobotError(
                f"The parameter 'joints' must name movable joints on one chain, but is {list(wanted)}. "
                f"The chains in {urdf.source} are {paths}."
            )
    else:
        chain = _longest_trunk(urdf, paths)
    if not 2 <= len(chain) <= MAX_JOINTS:
        raise RobotError(
            f"An arm has 2 to {MAX_JOINTS} joints in one chain, but {urdf.source} gives {chain}. "
            "Name the arm's joints in the parameter 'joints'."
        )
    return tuple(chain)


def _longest_trunk(urdf: Urdf, paths: list[list[str]]) -> list[str]:
    """The joints up to the gripper, which starts where the tree forks or a joint drives a mimic."""
    driving = {mimic.get("joint") for mimic in urdf.root.findall("joint/mimic")}
    sliding = {joint.get("name") for joint in urdf.root.findall("joint[@type='prismatic']")}
    trunk: list[str] = []
    for depth in range(max(map(len, paths), default=0)):
        names = {path[depth] for path in paths if len(path) > depth and path[:depth] == trunk}
        if len(names) != 1 or names & driving:
            break
        trunk += names
    while trunk and trunk[-1] in sliding:  # a lone finger
        trunk.pop()
    return trunk


def _floating_model(urdf: Urdf, chain: Sequence[str]) -> pin.Model:
    root = copy.deepcopy(urdf.root)
    for link in root.findall("link"):
        link[:] = link.findall("inertial")
    for joint in root.findall("joint"):
        joint[:] = [child for child in joint if child.tag in ("parent", "child", "origin", "axis", "limit")]
        if joint.get("name") not in chain:
            joint.set("type", "fixed")
        elif joint.get("type") == "continuous":  # keeps one coordinate for each joint
            joint.set("type", "revolute")
            joint[:] = [child for child in joint if child.tag != "limit"]
            turn = {"lower": str(-np.pi), "upper": str(np.pi), "effort": "0", "velocity": "0"}
            ElementTree.SubElement(joint, "limit", turn)
    try:
        return pin.buildModelFromXML(ElementTree.tostring(root, "unicode"), pin.JointModelFreeFlyer())
    except ValueError as error:
        raise RobotError(f"{urdf.source} is not a valid URDF. Mend what the parser reports above.") from error


def _describe_chain(model: pin.Model) -> Chain:
    data, zero, joints = model.createData(), pin.neutral(model), range(2, model.njoints)
    jacobians = (pin.computeJointJacobian(model, data, zero, joint) for joint in joints)
    twists = np.array([jacobian[:, WRENCH + j] for j, jacobian in enumerate(jacobians)])
    return Chain(np.array([model.jointPlacements[joint].homogeneous for joint in joints]), twists)
