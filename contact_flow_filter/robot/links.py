"""Between the root link and the frames of the URDF's other links."""

from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.fingers import Shifts
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.values import Array, Contact


def link_pose(
    arm: Arm, position: Array, mount: Array | None, link: str, fingers: Shifts | None = None
) -> Array:
    """In the root link; 4 by 4. `mount` is as `ContactEstimator.mount_pose`."""
    body, in_body = arm.links[link]
    if fingers and link in fingers:
        in_body = fingers[link].dot(in_body)
    pose: Array = body_poses(*arm.chain, position)[body].dot(in_body)
    return pose if mount is None else mount.dot(pose)


def with_link_points(
    arm: Arm, position: Array, mount: Array | None, contacts: list[Contact], fingers: Shifts | None = None
) -> list[Contact]:
    located = []
    for contact in contacts:
        pose = link_pose(arm, position, mount, contact.link, fingers)
        located.append(contact._replace(point_in_link=(contact.position - pose[:3, 3]).dot(pose[:3, :3])))
    return located
