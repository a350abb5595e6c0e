"""Contact surfaces on disk, named by all that they were built from."""

import hashlib
import logging
from contextlib import suppress
from zipfile import BadZipFile

import numpy as np

from contact_flow_filter.errors import ContactFlowError
from contact_flow_filter.files import cache_directory, replacing
from contact_flow_filter.progress import Progress, no_progress
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.shapes import shapes_of
from contact_flow_filter.robot.surface import Surface

_VERSION = b"surface 2"  # change it with anything that changes what is built

logger = logging.getLogger(__name__)


def load_surface(arm: Arm, progress: Progress = no_progress) -> Surface:
    """The arm's contact surface, built on first use."""
    shapes = shapes_of(arm)
    key = hashlib.sha256(_VERSION + repr(list(arm.links)).encode())
    for values in (*arm.chain, arm.lower, arm.upper):
        key.update(values.tobytes())
    for shape in shapes:
        key.update(shape.digest())
    path = cache_directory() / f"surface-{key.hexdigest()[:32]}.npz"
    with suppress(OSError, EOFError, ValueError, BadZipFile), path.open("rb") as file:
        return Surface(**np.load(file))

    from contact_flow_filter.robot.surface_builder import build_surface  # slow to import

    surface = build_surface(arm, shapes, progress)
    try:
        with replacing(path) as scratch:
            np.savez(scratch, **surface._asdict())
    except (ContactFlowError, OSError) as error:
        logger.warning("The contact surface will be built again at each start. %s", error)
    return surface
