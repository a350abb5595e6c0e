"""Contact surfaces on disk, named by all that they were built from."""

import hashlib
from io import BytesIO

import numpy as np

from contact_flow_filter.cache import keep, recall
from contact_flow_filter.progress import Progress, no_progress
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.shapes import shapes_of
from contact_flow_filter.robot.surface import Surface

_VERSION = b"surface 2"  # change it with anything that changes what is built


def load_surface(arm: Arm, progress: Progress = no_progress) -> Surface:
    """The arm's contact surface, built on first use."""
    shapes = shapes_of(arm)
    key = hashlib.sha256(_VERSION + repr(list(arm.links)).encode())
    for values in (*arm.chain, arm.lower, arm.upper):
        key.update(values.tobytes())
    for shape in shapes:
        key.update(shape.digest())
    name = f"surface-{key.hexdigest()[:32]}"
    if content := recall(name):
        return Surface(**np.load(BytesIO(content)))

    from contact_flow_filter.robot.surface_builder import build_surface  # slow to import

    surface = build_surface(arm, shapes, progress)
    np.savez(archive := BytesIO(), **surface._asdict())
    keep(name, archive.getvalue())
    return surface
