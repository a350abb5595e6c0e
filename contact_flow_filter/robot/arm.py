"""A serial arm: its chain of joints, and the rigid bodies between them."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from xml.etree import ElementTree

import numpy as np
import pinocchio as pin

from contact_flow_filter.errors import RobotError, SettingsError
from contact_flow_filter.robot.chains import choose_chain
from contact_flow_filter.robot.kinematics import Chain
from contact_flow_filter.robot.tree import Joint, Tree
from contact_flow_filter.robot.urdf import Urdf, mass_of, numbers, origin_of, pose_from
from contact_flow_filter.settings import Settings, Tool
from contact_flow_filter.values import Array

MAX_JOINTS = 12
BASE_REACH = 0.4
"""The base and its fittings lie this near to the base link's origin [m]."""
_HEAVIEST_FITTING = 5.0  # [kg]
_ALIGNED = [getattr(pin, f"JointModel{kind}{axis}") for kind in "PR" for axis in "XYZ"]


class Arm:
    """Body 0 is the arm's base; body i is all that joint i alone carries.

    A wrist sensor makes what it carries one more body, the *tool*, which has the frame of the last joint's.

    Joints off the chain, such as fingers, are locked at zero, and their links join the body they hang on.
    The joints that carry the base are at zero too: `robot.mount` tells where they take the whole.
    """

    def __init__(self, urdf: Urdf, joints: Sequence[str] = (), wrist_link: str = "") -> None:
        tree = Tree(urdf)
        chain = choose_chain(tree, joints)
        self.name = urdf.root.get("name", "arm")
        self.root_link = tree.root
        self.joint_names = tuple(joint.name for joint in chain)
        if not 2 <= len(chain) <= MAX_JOINTS:
            raise RobotError(
                f"An arm has 2 to {MAX_JOINTS} joints in one chain, but {urdf.source} gives "
                f"{list(self.joint_names[:30])}. Name the arm's joints in the parameter 'joints'."
            )
        self.base_link = _base_link(tree, chain[0])
        self.mounting = tree.path(self.base_link)
        """The joints from the root link to the base link."""
        self.base_pose = _placement(self.mounting)
        own = _own_joints(tree, self.base_link, chain[0])
        self.urdf = _cut_out(urdf, tree, self.base_link, self.base_pose, own)
        """The description of the arm alone, fixed to a bare root link."""
        self.links: dict[str, tuple[int, Array]] = {
            tree.root: (0, np.eye(4)),
            self.base_link: (0, self.base_pose),
        }
        """For each link, its body and its pose in that body."""
        placements = []
        for joint in own:
            body, pose = self.links[joint.parent]
            self.links[joint.child] = body, pose @ origin_of(joint.element)
            if joint.name in self.joint_names:
                placements.append(self.links[joint.child][1])
                self.links[joint.child] = body + 1, np.eye(4)
        self.last_link = wrist_link or chain[-1].child
        """The first link of the last body."""
        self.tool: Tool | None = None
        """A shape that is attached to the last body. It is then the last of `links`."""
        self.wrist_pose = self._part_tool(tree, wrist_link) if wrist_link else None
        """Of the wrist sensor in the tool's body; None without one."""
        placements += [np.eye(4)] * bool(wrist_link)
        self.chain = Chain(np.array(placements), np.array([joint.twist for joint in chain]))
        self.model = _floating_model(chain, self.chain)
        """Pinocchio's model, with six free coordinates for the base first, and for a wrist sensor last."""
        self.lower = np.array(self.model.lowerPositionLimit[7:])
        self.upper = np.array(self.model.upperPositionLimit[7:])
        if self.wrist_pose is not None:
            self.model.addJoint(len(chain) + 1, pin.JointModelFreeFlyer(), pin.SE3(self.wrist_pose), "wrist")
        for link in self.urdf.root.findall("link"):
            body, pose = self.links[link.get("name", "")]
            if body > len(chain):
                pose = np.linalg.inv(self.links[wrist_link][1]) @ pose
            if (inertia := mass_of(link)).matrix().any():  # a bare frame must not even change the rounding
                self.model.appendBodyToJoint(body + 1, inertia, pin.SE3(pose))

    @classmethod
    def of(cls, urdf: Urdf, settings: Settings) -> "Arm":
        return cls(urdf, settings.joints, settings.wrist_sensor.link).with_tool(settings.tool)

    def with_tool(self, tool: Tool) -> "Arm":
        """The same arm, with this tool in place of any other. It has no mass, so the dynamics stay."""
        arm = copy.copy(self)
        arm.links = {name: at for name, at in self.links.items() if not self.tool or name != self.tool.name}
        arm.tool = tool if tool.shape.strip() else None
        if not arm.tool:
            return arm
        if tool.name in arm.links:
            raise SettingsError(
                f"tool.name is '{tool.name}', which is a link of the arm. Choose another name."
            )
        last = [name for name, (body, _) in arm.links.items() if body == self.body_count - 1]
        if (link := tool.link or self.last_link) not in last:
            raise SettingsError(
                f"tool.link is '{link}', which is not at the arm's end. Name one of {', '.join(last[:30])}."
            )
        body, pose = arm.links[link]
        arm.links[tool.name] = body, pose @ pose_from(np.array(tool.xyz), np.array(tool.rpy))
        return arm

    @property
    def joint_count(self) -> int:
        return len(self.joint_names)

    @property
    def body_count(self) -> int:
        """With the base, and the tool if there is one."""
        return len(self.chain.placements) + 1

    def _part_tool(self, tree: Tree, link: str) -> Array:
        last = [name for name, (body, _) in self.links.items() if body == self.joint_count]
        if link not in last:
            raise RobotError(
                f"wrist_sensor.link is '{link}', which is no link that the arm's last joint carries. "
                f"Name the sensor's frame: one of {', '.join(last[:30])}."
            )
        for name in (link, *(joint.child for joint in tree.descend(link))):
            self.links[name] = self.joint_count + 1, self.links[name][1]
        return self.links[link][1]

    def with_sensor_pose(self, settings: Settings) -> Settings:
        """The settings, with the base sensor under the base link unless they place it."""
        sensor, pose = settings.wrench_sensor, self.base_pose
        xyz, rpy = pose[:3, 3] + 0.0, pin.rpy.matrixToRpy(pose[:3, :3]) + 0.0
        placed = {"xyz": sensor.xyz or tuple(xyz.tolist()), "rpy": sensor.rpy or tuple(rpy.tolist())}
        return settings.model_copy(update={"wrench_sensor": sensor.model_copy(update=placed)})


def _placement(joints: Sequence[Joint]) -> Array:
    return reduce(np.matmul, (origin_of(joint.element) for joint in joints), np.eye(4))


def _base_link(tree: Tree, first: Joint) -> str:
    """The parent of the first joint; if that is a mere frame, the part close by that it is fixed to."""
    link, between = first.parent, [first]
    while not (tree.links[link].findall("*/geometry") or mass_of(tree.links[link]).mass):
        if link == tree.root or tree.above[link].movable:
            return first.parent
        between.insert(0, tree.above[link])
        if np.linalg.norm(_placement(between)[:3, 3]) > BASE_REACH:
            return first.parent
        link = between[0].parent
    return link


def _own_joints(tree: Tree, base: str, first: Joint) -> list[Joint]:
    """The joints beyond the base, parents first, but for those of furniture and other arms."""
    upward = {joint.name for joint in tree.path(first.child)}
    machines = {base}  # links that carry a movable joint
    beyond = list(tree.descend(base))
    for joint in reversed(beyond):
        if joint.movable or joint.child in machines:
            machines.add(joint.parent)
    own, moving, fitted = [], set(), {base: np.eye(4)}
    for joint in beyond:
        if joint is first or joint.parent in moving:
            moving.add(joint.child)
        elif joint.parent not in fitted:
            continue
        else:
            pose = fitted[joint.parent] @ origin_of(joint.element)
            still = not joint.movable and joint.child not in machines
            if joint.name not in upward and not (still and _is_fitting(tree.links[joint.child], pose)):
                continue
            fitted[joint.child] = pose
        own.append(joint)
    return own


def _is_fitting(link: ElementTree.Element, pose: Array) -> bool:
    """Whether a link at `pose` in the base link is light, close by and not underneath, as a cover is."""
    inertia = pin.SE3(pose).act(mass_of(link))
    centre = inertia.lever
    return bool(
        inertia.mass < _HEAVIEST_FITTING and np.linalg.norm(centre) < BASE_REACH and centre[2] > -1e-6
    )


def _cut_out(urdf: Urdf, tree: Tree, base: str, pose: Array, own: Sequence[Joint]) -> Urdf:
    root = ElementTree.Element("robot", name=urdf.root.get("name", "arm"))
    root.extend([*urdf.root.findall("material"), tree.links[base]])
    if base != tree.root:
        ElementTree.SubElement(root, "link", name=tree.root)
        fixing = ElementTree.SubElement(root, "joint", name=tree.above[base].name, type="fixed")
        ElementTree.SubElement(fixing, "parent", link=tree.root)
        ElementTree.SubElement(fixing, "child", link=base)
        xyz, rpy = (" ".join(map(str, v.tolist())) for v in (pose[:3, 3], pin.rpy.matrixToRpy(pose[:3, :3])))
        ElementTree.SubElement(fixing, "origin", xyz=xyz, rpy=rpy)
    root.extend([element for joint in own for element in (joint.element, tree.links[joint.child])])
    return replace(urdf, root=root)


def _floating_model(joints: Sequence[Joint], chain: Chain) -> pin.Model:
    """The joints alone. A continuous one is revolute here, which keeps one coordinate for each."""
    model = pin.Model()
    parent = model.addJoint(0, pin.JointModelFreeFlyer(), pin.SE3.Identity(), "root_joint")
    for joint, placement, twist in zip(joints, *chain, strict=False):
        limit = joint.element.find("limit")
        if limit is None and joint.kind != "continuous":
            raise RobotError(f"Joint '{joint.name}' has no <limit>. Add one, or make the joint continuous.")
        effort, speed, lower, upper = (
            numbers(limit, k, "0") for k in ("effort", "velocity", "lower", "upper")
        )
        if joint.kind == "continuous":
            lower, upper = np.array([[-np.pi], [np.pi]])
        if twist.max() == 1 and np.count_nonzero(twist) == 1:
            motion = _ALIGNED[twist.argmax()]()
        elif joint.kind == "prismatic":
            motion = pin.JointModelPrismaticUnaligned(twist[:3])
        else:
            motion = pin.JointModelRevoluteUnaligned(twist[3:])
        parent = model.addJoint(parent, motion, pin.SE3(placement), joint.name, effort, speed, lower, upper)
    return model
