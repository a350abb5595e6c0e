"""Between the root link and the frames of the URDF's other links."""

import numpy as np

from contact_flow_filter import compiled as c
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.fingers import Shifts
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.values import Array, Contact


def link_pose(
    arm: Arm, position: Array, mount: Array | None, link: str, fingers: Shifts | None = None
) -> Array:
    """In the root link; 4 by 4. `mount` is as `ContactEstimator.mount_pose`."""
    body, in_body = _placed(arm, link, fingers)
    pose: Array = body_poses(*arm.chain, position)[body].dot(in_body)
    return pose if mount is None else mount.dot(pose)


def with_link_points(
    arm: Arm, position: Array, mount: Array | None, contacts: list[Contact], fingers: Shifts | None = None
) -> list[Contact]:
    located = []
    for contact in contacts:
        point = contact.position if mount is None else (contact.position - mount[:3, 3]).dot(mount[:3, :3])
        point = _in_link(*arm.chain, position, *_placed(arm, contact.link, fingers), point)
        located.append(contact._replace(point_in_link=point))
    return located


def rehearse_links(arm: Arm) -> None:
    """Call the kernel, so that it is not left to compile at the first touch."""
    _in_link(*arm.chain, np.zeros(arm.joint_count), *next(iter(arm.links.values())), np.zeros(3))


def _placed(arm: Arm, link: str, fingers: Shifts | None) -> tuple[int, Array]:
    """A link's body, and its pose in that."""
    body, in_body = arm.links[link]
    return body, fingers[link].dot(in_body) if fingers and link in fingers else in_body


@c.kernel
def _in_link(
    placements: Array, twists: Array, position: Array, body: int, in_body: Array, point: Array
) -> Array:
    pose = body_poses(placements, twists, position)[body]
    return np.array(c.to_body(in_body, c.to_body(pose, c.vector(point))))
