"""The two promises, on random worn arms: python -m benchmarks.promises

Untouched, the estimator reports no contact. Touched beyond its stated sensitivity, it never answers with an
empty list. Each arm is a new `Installation.worn`, uncalibrated, and its samples go to one estimator for each
set of sensors. All figures are simulated.
"""

import argparse
import math
import multiprocessing
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path

import numpy as np

from benchmarks.common import SENSORS, add_sensors_option, hardware, load_arm, settings_with, table, urdf_path
from contact_flow_filter import Contact, ContactEstimator, Fault
from contact_flow_filter.analysis.sensitivity import smallest_forces
from contact_flow_filter.robot.channels import channels_of, contact_residual
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.simulation.scenarios import SCENARIOS
from contact_flow_filter.simulation.simulator import Installation, Sample, simulate

SETTLING = 0.1  # [s] that the estimator may take to notice that a contact has come or gone
_SAME_PHANTOM = 0.05  # [s] a shorter gap does not part two phantoms
_SURVEY = 7.0  # [s] between looks at the smallest force
_LOOK = 0.02  # [s] between looks at whether an unreported push should have been felt


@dataclass
class Tally:
    seconds: float = 0.0
    blind: float = 0.0
    phantoms: list[float] = field(default_factory=list)
    """When each began."""
    all_clears: list[float] = field(default_factory=list)
    """The times of empty answers under a push that had been beyond the sensitivity for `SETTLING`."""
    felt: float = 0.0
    """Seconds in which a true contact was answered with one."""
    sudden: list[float] = field(default_factory=list)
    slow: list[float] = field(default_factory=list)
    """The stated sensitivity now and then: its median over the skin of link 3 and beyond [N]."""


class Witness:
    """Feeds one estimator, and holds it to both promises."""

    def __init__(self, urdf: Path, sensors: str) -> None:
        self._settings = settings_with(urdf, sensors)
        self._estimator = ContactEstimator(urdf, self._settings)
        self._channels = channels_of(self._estimator.arm, self._settings)
        self._touched = self._reported = self._looked = -math.inf
        self._time, self._beyond_since = None, math.inf
        self.tally = Tally()

    def add(self, sample: Sample) -> None:
        estimator, tally, time = self._estimator, self.tally, sample.time
        found = sample.give(estimator)
        period, self._time = 0.0 if self._time is None else time - self._time, time
        tally.seconds += period
        if sample.contacts:
            self._touched = time
        if found != [] or not sample.contacts:
            self._beyond_since = math.inf
        if isinstance(found, Fault):
            tally.blind += period
        elif found and sample.contacts:
            tally.felt += period
        elif found and time - self._touched > SETTLING:
            tally.phantoms += [time] * (time - self._reported > _SAME_PHANTOM)
            self._reported = time
        elif sample.contacts and time - self._looked >= _LOOK:
            self._looked = time
            self._beyond_since = min(self._beyond_since, time) if self._beyond(sample) else math.inf
            tally.all_clears += [time] * (time - self._beyond_since > SETTLING)
        elif not found and tally.seconds > _SURVEY * (len(tally.slow) + 1):
            self._survey(sample)

    def _beyond(self, sample: Sample) -> bool:
        arm, (covariance, threshold) = self._estimator.arm, self._sensitivity(False)
        poses = body_poses(*arm.chain, sample.position)
        firm: list[Contact] = [c for c in sample.contacts if np.linalg.norm(c.force) > 2 * self._least]
        effect = np.zeros(len(covariance)) + sum(
            contact_residual(self._channels, poses, arm.links[c.link][0], c.position, c.force) for c in firm
        )
        return bool(effect @ np.linalg.solve(covariance, effect) > threshold)

    @property
    def _least(self) -> float:
        return self._settings.filter.min_force

    def _sensitivity(self, sudden: bool) -> tuple[np.ndarray, float]:
        stated = self._estimator.sensitivity(sudden)
        assert stated
        return stated

    def _survey(self, sample: Sample) -> None:
        arm, surface = self._estimator.arm, self._estimator.surface
        for sudden, forces in ((True, self.tally.sudden), (False, self.tally.slow)):
            faces = smallest_forces(arm, surface, self._settings, sample.position, *self._sensitivity(sudden))
            forces.append(float(np.median(faces[surface.starts[3] :])))


def tallies(urdf: Path, samples: Iterable[Sample], sets: Sequence[str] = SENSORS[:2]) -> list[Tally]:
    """For each set of sensors."""
    witnesses = [Witness(urdf, sensors) for sensors in sets]
    for batch in batched(samples, 5000):  # each estimator then stays in the processor's caches
        for witness in witnesses:
            for sample in batch:
                witness.add(sample)
    return [witness.tally for witness in witnesses]


def work(job: tuple[Path, str, int, int, Sequence[str]]) -> list[Tally]:
    urdf, scenario, trials, seed, sets = job
    skip = 1.3 * (seed % 3 == 0 and scenario == "work")  # some start in motion
    found: dict[str, Tally] = {}
    for wrist in (False, True):  # such a sensor makes it another arm
        if own := [sensors for sensors in sets if ("wrist" in sensors) == wrist]:
            arm, surface = load_arm(urdf, own[0])
            samples = simulate(
                arm, surface, SCENARIOS[scenario], trials, seed, Installation.worn(seed), skip=skip
            )
            found |= zip(own, tallies(urdf, samples, own), strict=True)
    for sensors, tally in found.items():
        if tally.phantoms or tally.all_clears:
            print(
                f"Arm {seed}, {scenario}, {sensors}: phantoms at "
                f"{np.round(tally.phantoms, 2)} s, false all-clears at {np.round(tally.all_clears, 2)} s",
                flush=True,
            )
    return [found[sensors] for sensors in sets]


def summary(runs: Iterable[Tally]) -> dict[str, str]:
    runs = list(runs)
    seconds = sum(run.seconds for run in runs)

    def forces(values: list[float]) -> str:
        return " / ".join(f"{force:.1f}" for force in np.quantile(values, [0.5, 0.9])) if values else ""

    return {
        "Hours": f"{seconds / 3600:.2f}",
        "Phantoms": str(sum(len(run.phantoms) for run in runs)),
        "False all-clears, s": f"{_LOOK * sum(len(run.all_clears) for run in runs):.2f}",
        "Blind, %": f"{100 * sum(run.blind for run in runs) / seconds:.2f}",
        "Smallest sudden force, N (median / 9 in 10)": forces([f for run in runs for f in run.sudden]),
        "Smallest slow force, N": forces([f for run in runs for f in run.slow]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--urdfs", type=urdf_path, nargs="+", default=list(map(urdf_path, ("panda", "reference")))
    )
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=["work"])
    add_sensors_option(parser)
    parser.add_argument("--arms", type=int, default=100)
    parser.add_argument("--trials", type=int, default=6, help="For each arm; one of 'work' is a minute.")
    parser.add_argument("--seed", type=int, default=2000, help="Of the first arm.")
    parser.add_argument("--jobs", type=int, default=multiprocessing.cpu_count())
    options = parser.parse_args()
    seeds, urdfs, rows = range(options.seed, options.seed + options.arms), options.urdfs, []
    with multiprocessing.get_context("spawn").Pool(options.jobs) as pool:
        for scenario in options.scenarios:
            jobs = [
                (urdfs[seed % len(urdfs)], scenario, options.trials, seed, options.sensors) for seed in seeds
            ]
            for sensors, runs in zip(
                options.sensors, zip(*pool.map(work, jobs, 1), strict=True), strict=True
            ):
                rows.append({"Scenario": scenario, "Sensors": sensors} | summary(runs))
    print(f"{table(rows)}\n\n{options.arms} simulated arms; {hardware()}")


if __name__ == "__main__":
    main()
