"""The arms that the benchmarks run on, and what they all report."""

import argparse
import itertools
import os
import platform
import re
from collections.abc import Iterator
from functools import cache
from importlib.metadata import files
from pathlib import Path

from contact_flow_filter.files import reference_urdf
from contact_flow_filter.observer.observer import Observer
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.channels import Channels, channels_of
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.robot.surface_cache import load_surface
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.settings import Settings
from contact_flow_filter.simulation.scenarios import Scenario
from contact_flow_filter.simulation.simulator import IDEAL, Installation, simulate
from contact_flow_filter.values import Contact, Fault, Observation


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


Run = list[tuple[Observation | None, list[Contact]]]
"""For each millisecond, the observation (None while blind) and the true contacts."""


def observe(
    urdf: Path,
    scenario: Scenario,
    trials: int,
    seed: int,
    use_base_wrench: bool = True,
    installation: Installation = IDEAL,
) -> Run:
    """Simulate, and run the observer once for all the filters that are to be compared."""
    arm, surface = load_arm(urdf)
    observer, run = Observer(arm, Settings(use_base_wrench=use_base_wrench)), []
    for sample in simulate(arm, surface, scenario, trials, seed, installation):
        result = observer.add_joints(sample.time, sample.position, sample.effort, sample.velocity)
        if sample.wrench is not None:
            observer.add_wrench(sample.time, sample.wrench)
        run.append((None if isinstance(result, Fault) else result, sample.contacts))
    return run


def phases(run: Run) -> Iterator[range]:
    """The stretches with the same true contacts."""
    for _, group in itertools.groupby(range(len(run)), lambda tick: [contact.id for contact in run[tick][1]]):
        ticks = list(group)
        yield range(ticks[0], ticks[-1] + 1)


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return (
        f"{named[1] if named else platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}"
    )


def table(rows: list[dict[str, str]]) -> str:
    """Markdown."""
    titles = list(dict.fromkeys(title for row in rows for title in row))
    lines = [titles, ["---"] * len(titles), *([row.get(title, "") for title in titles] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def channels_in(arm: Arm, observation: Observation) -> Channels:
    return channels_of(arm, Settings(use_base_wrench=len(observation.residual) > arm.joint_count))
