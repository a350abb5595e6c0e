import os
import sys
from importlib.metadata import PackageNotFoundError
from pathlib import Path

import pytest
from hypothesis import settings

from contact_flow_filter import reference_urdf
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.surface_cache import load_surface
from contact_flow_filter.robot.urdf import Urdf

# DDS would otherwise multicast the simulated arm to the whole network, where a real one may be listening.
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_DOMAIN_ID"] = str(20 + os.getpid() % 80)
os.environ.pop("ROS_STATIC_PEERS", None)
sys.path[:0] = [str(Path(__file__).parent), str(Path(__file__).parents[1])]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def arm():
    return Arm(Urdf.from_file(reference_urdf()))


@pytest.fixture(scope="session")
def surface(arm):
    return load_surface(arm)


@pytest.fixture(scope="session")
def published():
    """The path of a published arm's URDF, by name."""
    from benchmarks.common import urdf_path

    try:
        return {name: urdf_path(name) for name in ("panda", "xarm7")}
    except PackageNotFoundError:
        pytest.skip("example-robot-data is not installed")
