"""`demo`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from contact_flow_filter.analysis.moments import moment_of
from contact_flow_filter.cli.console import progress
from contact_flow_filter.estimator import ContactEstimator
from contact_flow_filter.files import reference_urdf, replacing
from contact_flow_filter.report.journal import Journal
from contact_flow_filter.report.page import write_page
from contact_flow_filter.report.picture import draw_picture
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.settings import Settings
from contact_flow_filter.simulation.scenarios import PERIOD, SCENARIOS, Scenario
from contact_flow_filter.simulation.simulator import Installation, Sample, simulate
from contact_flow_filter.values import Contact, Fault

_TRIALS = 3
_SHOWN_AT = (3.0, 4.0)  # [s] into each trial: one contact, then two


def run_demo(settings: Settings, out: Path) -> None:
    estimator = ContactEstimator(settings.urdf or reference_urdf(), settings, progress)
    scenario, journal = _scenario(estimator.arm), Journal(estimator.arm, estimator.belief)
    samples = simulate(
        estimator.arm,
        estimator.surface,
        scenario,
        _TRIALS,
        settings.seed,
        Installation.of(estimator.arm.with_sensor_pose(settings)),
    )
    length = round((scenario.move + scenario.length) / PERIOD)
    print(f"Simulated pushes on a worn '{estimator.arm.name}', which sways while they vary.\n")
    print(f"{'time':>6}  {'':9}{'link':14}{'point [cm]':>21}{'force [N]':>23}   error")
    for tick, sample in enumerate(samples):
        result = sample.give(estimator)
        moment = moment_of(estimator, round(1e9 * sample.time), sample.time, result)
        journal.add(moment)
        if tick % length in [round(time / PERIOD) for time in _SHOWN_AT]:
            print(*_compared(sample, result), sep="\n")
            shown = moment, [contact.position for contact in sample.contacts]
    journal.finish()

    picture, report = out / "contact-flow-filter-demo.png", out / "contact-flow-filter-demo.html"
    with replacing(picture) as scratch:
        draw_picture(journal, estimator.surface, *shown, scratch)
    with replacing(report) as scratch:
        write_page(journal, "Simulated pushes", scratch)
    print(f"\nWrote {picture} and {report}.")


def _scenario(arm: Arm) -> Scenario:
    """Two pushes, with less lever if the arm is small or has few links to push on."""
    reach = float(np.linalg.norm(arm.chain.placements[1:, :3, 3], axis=1).sum())
    two = SCENARIOS["two"]
    return replace(two, lever=min(two.lever, reach / 4) if arm.joint_count >= 6 else 0.0)


def _compared(sample: Sample, result: list[Contact] | Fault) -> Iterator[str]:
    def columns(contact: Contact) -> str:
        numbers = (
            "".join(f"{x:7.1f}" for x in 100 * contact.position),
            "".join(f"{x:7.1f}" for x in contact.force),
        )
        return f"{contact.link:14}{numbers[0]}  {numbers[1]}"

    for true in sample.contacts:
        yield f"{sample.time:5.1f}s  {'truth':9}{columns(true)}"
        if isinstance(result, Fault) or not result:
            yield f"{'':8}{'estimate':9}{result.message if isinstance(result, Fault) else 'none'}"
            continue
        found = min(result, key=lambda contact: float(np.linalg.norm(contact.position - true.position)))
        off, wrong = (
            100 * np.linalg.norm(found.position - true.position),
            np.linalg.norm(found.force - true.force),
        )
        yield f"{'':8}{'estimate':9}{columns(found)}   {off:.2f} cm, {wrong:.2f} N"
