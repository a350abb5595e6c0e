"""The arms that the benchmarks run on, and what they all report."""

import argparse
import os
import platform
import re
from functools import cache
from importlib.metadata import files
from pathlib import Path

from contact_flow_filter.files import reference_urdf
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.robot.surface_cache import load_surface
from contact_flow_filter.robot.urdf import Urdf


def urdf_path(name: str) -> Path:
    """'panda' and 'xarm7' come from example-robot-data, and 'reference' from this package."""
    if name in ("panda", "xarm7"):
        return next(
            Path(str(f.locate())) for f in files("example-robot-data") or () if f.name == f"{name}.urdf"
        )
    return reference_urdf() if name == "reference" else Path(name).absolute()


def add_arm_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--urdf", type=urdf_path, default="panda", help="A file, or panda, xarm7 or reference."
    )


@cache
def load_arm(urdf: Path) -> tuple[Arm, Surface]:
    arm = Arm(Urdf.from_file(urdf))
    return arm, load_surface(arm)


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{named[1] if named else platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
