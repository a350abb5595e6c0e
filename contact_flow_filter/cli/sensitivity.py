"""The smallest force that is felt, for `check` and `calibrate`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from contact_flow_filter.analysis.sensitivity import Sensitivity, TouchTest, sensitivity_of
from contact_flow_filter.cli.console import progress
from contact_flow_filter.cli.housekeeping import library_folder
from contact_flow_filter.files import replacing
from contact_flow_filter.observer.messages import Heard
from contact_flow_filter.observer.observer import Observer
from contact_flow_filter.recording.feed import observe
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.surface_cache import load_surface
from contact_flow_filter.settings import Settings
from contact_flow_filter.values import Fault

_EVERY = 0.1  # [s]


def tests_during(arm: Arm, settings: Settings, messages: Iterable[Heard]) -> list[TouchTest]:
    """Of the observer as it is set up, with its calibration, while it can see."""
    observer, tests, last = Observer(arm, settings), [], float("inf")
    for _, time, result in observe(observer, arm, settings, messages):
        if not isinstance(result, Fault) and abs(time - last) >= _EVERY:
            tests.append((result.position, observer.sensitivity()))
            last = time
    return tests


def surveyed(arm: Arm, settings: Settings, tests: Sequence[TouchTest], picture: Path | None) -> Sensitivity:
    surface = load_surface(arm, progress)
    sensitivity = sensitivity_of(arm, surface, settings, tests)
    if picture:
        with library_folder("MPLCONFIGDIR", "matplotlib"), replacing(picture) as scratch:
            from contact_flow_filter.report.sensitivity import draw_sensitivity

            draw_sensitivity(arm, surface, sensitivity, scratch)
    return sensitivity
