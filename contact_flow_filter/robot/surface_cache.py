"""Contact surfaces on disk, named by all that they were built from."""

import hashlib
from io import BytesIO

import numpy as np

from contact_flow_filter.cache import keep, recall
from contact_flow_filter.progress import Progress, no_progress
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.fingers import Fingers
from contact_flow_filter.robot.grip import Grip
from contact_flow_filter.robot.shapes import shapes_of
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.robot.tool import tool_shapes
from contact_flow_filter.settings import Tool

_VERSION = b"surface 3"  # change it with anything that changes what is built


def load_surface(arm: Arm, progress: Progress = no_progress) -> Surface:
    """The arm's contact surface, built on first use. Its fingers are at zero."""
    return tooled(arm, bare_surface(arm, progress))


def tooled(arm: Arm, bare: Surface) -> Surface:
    """With the arm's tool, if it has one."""
    if not arm.tool:
        return bare
    from contact_flow_filter.robot.surface_builder import with_tool  # slow to import

    return with_tool(arm, bare, *tool_shapes(arm))


def bare_surface(arm: Arm, progress: Progress = no_progress) -> Surface:
    arm = arm.with_tool(Tool())
    shapes, grip = shapes_of(arm), Grip(arm) if Fingers(arm).knuckles else None
    opened = grip.shifts_at(grip.opened) if grip else {}
    key = hashlib.sha256(_VERSION + arm.base_link.encode())
    for values in (*arm.chain, arm.lower, arm.upper, arm.base_pose, *opened.values()):
        key.update((values.round(9) + 0.0).tobytes())
    for shape in shapes:
        key.update(shape.digest())
    name = f"surface-{key.hexdigest()[:32]}"
    if content := recall(name):
        surface = Surface(**np.load(BytesIO(content)))
    else:
        from contact_flow_filter.robot.surface_builder import build_surface  # slow to import

        surface = build_surface(arm, shapes, opened, progress)
        np.savez(archive := BytesIO(), **surface._asdict())
        keep(name, archive.getvalue())
    numbers = {link: number for number, link in enumerate(arm.links)}
    shaped = np.array([numbers[link] for link in dict.fromkeys(shape.link for shape in shapes)], np.int32)
    return surface._replace(links=shaped[surface.links])
