"""The arms that the benchmarks run on, and what they all report."""

import argparse
import itertools
import os
import platform
import re
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.metadata import files
from pathlib import Path

import numpy as np

from contact_flow_filter.files import reference_urdf
from contact_flow_filter.observer.intake import Intake
from contact_flow_filter.observer.observer import Observer
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.channels import Channels, channels_of
from contact_flow_filter.robot.fingers import shifted
from contact_flow_filter.robot.grip import Grip
from contact_flow_filter.robot.shapes import shapes_of
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.robot.surface_cache import load_surface
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.settings import Settings, Tool, WristSensor
from contact_flow_filter.simulation.scenarios import Scenario
from contact_flow_filter.simulation.simulator import IDEAL, Installation, simulate
from contact_flow_filter.values import Contact, Fault, Observation

_BALL = 0.05  # [m]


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


SENSORS = ("base+joints", "joints", "base-alone", "joints+wrist", "base+wrist", "base+joints+wrist")


def add_sensors_option(parser: argparse.ArgumentParser, default: Sequence[str] = SENSORS[:2]) -> None:
    parser.add_argument("--sensors", nargs="+", choices=SENSORS, default=default)


@cache
def settings_with(urdf: Path, sensors: str) -> Settings:
    """A wrist sensor carries the hand. An arm with no hand gets a ball for a tool, on its last frame."""
    settings = Settings(use_base_wrench="base" in sensors, use_joint_torques="joints" in sensors)
    if "wrist" not in sensors:
        return settings
    arm = Arm(Urdf.from_file(urdf))
    last = [link for link, (body, _) in arm.links.items() if body == arm.joint_count]
    hand = [link for link in last[1:] if link in {shape.link for shape in shapes_of(arm)}]
    link, tool, grip = (hand or last[::-1])[0], Tool(), Grip(arm)
    if not hand:
        centre = shifted(np.linalg.inv(arm.links[link][1]), grip.point({}) + _BALL * grip.axis)
        tool = Tool(shape=f"sphere {_BALL}", xyz=tuple(centre.tolist()))
    return settings.model_copy(update={"wrist_sensor": WristSensor(link=link), "tool": tool})


@cache
def load_arm(urdf: Path, sensors: str = SENSORS[0]) -> tuple[Arm, Surface]:
    arm = Arm.of(Urdf.from_file(urdf), settings_with(urdf, sensors))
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
    sensors: str = "",
) -> Run:
    """Simulate, and run the observer once for all the filters that are to be compared."""
    sensors = sensors or SENSORS[not use_base_wrench]
    (arm, surface), settings, run = load_arm(urdf, sensors), settings_with(urdf, sensors), []
    intake = Intake(Observer(arm, settings), arm, settings)
    for sample in simulate(arm, surface, scenario, trials, seed, installation):
        result = sample.give(intake)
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
