"""The whole estimator, uncalibrated, on random worn arms: python -m benchmarks.worn

By default each arm is a new `Installation.worn`. It is run with each set of sensors. All figures are
simulated. Shares are of time, so a fast driver counts for no more than a slow one.
"""

import argparse
import itertools
import math
import multiprocessing
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d
from scipy.optimize import linear_sum_assignment

from benchmarks.common import add_arm_option, add_sensors_option, hardware, load_arm, settings_with, table
from contact_flow_filter import Contact, ContactEstimator, Fault, Settings
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.channels import channels_of, contact_residual
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.simulation.scenarios import SCENARIOS
from contact_flow_filter.simulation.simulator import Installation, Sample, simulate
from contact_flow_filter.values import Array

SETTLING = 0.1  # [s] after a contact comes or goes, which are not scored
FAINT = 5.0  # [N] nor is a true contact that is lighter
FOUND = 2.25  # [cm]
_STEP = 0.01  # [s] between the answers whose positions are scored
_SAME_PHANTOM = 0.05  # [s] a shorter gap does not part two phantoms
_CARRIED = 3.5  # [s]
_JOINTS = Settings(use_base_wrench=False)

# A serviced arm under impedance control, with its maker's 1 kHz driver.
_MODERATE = Installation(
    mass_error=0.05, wrist_share=0.4, stiffness=15000.0, servo_stiffness=2000.0, friction=0.5,
    bias=(2.0, 0.3, 0.3), drift=(0.01, 0.001, 0.001), torque_gain_error=0.01, wrench_gain_error=0.005,
    wrench_crosstalk=0.003, wrench_every=2,
)  # fmt: skip
WEAR: dict[str, Callable[[int], Installation]] = {
    "random": Installation.worn,
    "moderate": lambda seed: replace(_MODERATE, seed=seed),
    "none": lambda _: Installation(),
}

Notes = dict[str, list[float]]


class Job(NamedTuple):
    urdf: Path
    scenario: str
    sensors: str
    seed: int
    trials: int
    wear: str


class Answer(NamedTuple):
    time: float
    truth: list[Contact]
    found: list[Contact] | Fault
    position: Array | None = None
    """The joints', if the torques that the contacts imply are to be scored."""


def answers(estimator: ContactEstimator, samples: Iterable[Sample]) -> Iterator[Answer]:
    for sample in samples:
        found = sample.give(estimator)
        yield Answer(sample.time, sample.contacts, found, sample.position)


def score(arm: Arm, run: Iterable[Answer], count: int) -> Notes:
    """Positions are scored while `count` contacts act; the rest all the time."""
    notes: Notes = defaultdict(list)
    before = 0
    for ids, group in itertools.groupby(run, lambda answer: [contact.id for contact in answer.truth]):
        phase = list(group)
        period = (phase[-1].time - phase[0].time) / max(len(phase) - 1, 1)
        notes["seconds"].append(period * len(phase))
        notes["blind"].append(period * sum(isinstance(answer.found, Fault) for answer in phase))
        settled = [answer for answer in phase if answer.time >= phase[0].time + SETTLING]
        if 0 < len(ids) < before:
            right = (a for a in phase if isinstance(a.found, list) and len(a.found) <= len(ids))
            notes["lingers"].append(next(right, phase[-1]).time - phase[0].time)
        if len(ids) > before and (firmly := next((a for a in phase if _size(a.truth[-1]) >= FAINT), None)):
            right = (a for a in phase if isinstance(a.found, list) and len(a.found) >= len(ids))
            notes["delay"].append(max(next(right, phase[-1]).time - firmly.time, 0.0))
        before = len(ids)
        if not ids:
            times = [answer.time for answer in settled if isinstance(answer.found, list) and answer.found]
            notes["phantoms"].append(int(np.sum(np.diff(times, prepend=-np.inf) > _SAME_PHANTOM)))
            continue
        if not (firm := [answer for answer in settled if min(map(_size, answer.truth)) >= FAINT]):
            continue
        notes["unfelt"].append(_unfelt(phase, period))
        if len(ids) == 1 and (seen := [c for a in phase if isinstance(a.found, list) for c in a.found]):
            notes["peak"].append(abs(max(map(_size, seen)) / max(_size(a.truth[0]) for a in phase) - 1))
        notes["touched"].append(period * len(firm))
        notes["miscounted"].append(
            period * sum(isinstance(a.found, list) and len(a.found) != len(ids) for a in firm)
        )
        if len(ids) == count:
            for _, answers_in_step in itertools.groupby(firm, lambda answer: answer.time // _STEP):
                _place(arm, next(answers_in_step), notes)
    return dict(notes)


def _size(contact: Contact) -> float:
    return float(np.sqrt(contact.force @ contact.force))


def _unfelt(phase: list[Answer], period: float) -> float:
    """The largest force that acted for `SETTLING` on end while the answer was "no contact"."""
    sizes = [max(map(_size, answer.truth)) if answer.found == [] else 0.0 for answer in phase]
    return float(minimum_filter1d(sizes, round(SETTLING / period), mode="constant").max())


def _place(arm: Arm, answer: Answer, notes: Notes) -> None:
    """Under the best pairing. A contact with no estimate is infinitely far off."""
    found = answer.found if isinstance(answer.found, list) else []
    distances = [[np.linalg.norm(t.position - f.position) for f in found] for t in answer.truth]
    pairing = dict(zip(*linear_sum_assignment(np.reshape(distances, (len(answer.truth), -1))), strict=True))
    for i, true in enumerate(answer.truth):
        j = pairing.get(i)
        notes["cm"].append(np.inf if j is None else 100 * float(distances[i][j]))
        notes["link"].append(j is not None and arm.links[found[j].link][0] == arm.links[true.link][0])
        notes["probability"].append(0.0 if j is None else found[j].probability)
        notes["kind"].append(j is not None and found[j].kind == true.kind)
        off = (
            np.full(6, np.inf) if j is None else _wrench(found[j], true) - np.append(true.force, true.moment)
        )
        notes["force"].append(math.hypot(*off[:3]))
        notes["moment"].append(math.hypot(*off[3:]))
    if answer.position is not None and any(true.kind == "grasp" for true in answer.truth):
        true_torques, torques = (_torques(arm, answer.position, own) for own in (answer.truth, found))
        notes["torques"].append(float(np.linalg.norm(torques - true_torques) / np.linalg.norm(true_torques)))


def _wrench(contact: Contact, about: Contact) -> Array:
    return np.append(
        contact.force, contact.moment + np.cross(contact.position - about.position, contact.force)
    )


def _torques(arm: Arm, position: Array, contacts: list[Contact]) -> Array:
    at = channels_of(arm, _JOINTS), body_poses(*arm.chain, position)
    own = (contact_residual(*at, arm.links[c.link][0], c.position, c.force, c.moment) for c in contacts)
    return sum(own, np.zeros(arm.joint_count))


def work(job: Job) -> Notes:
    arm, surface = load_arm(job.urdf, job.sensors)
    installation = WEAR[job.wear](job.seed)
    scenario = SCENARIOS[job.scenario]
    estimator = ContactEstimator(
        job.urdf, settings_with(job.urdf, job.sensors).model_copy(update={"seed": job.seed})
    )
    samples = simulate(arm, surface, scenario, job.trials, job.seed, installation)
    errors: list[float] = []
    notes = score(arm, answers(estimator, _weighed(estimator, samples, errors)), len(scenario.pushes))
    return notes | {"kg": errors}


def _weighed(estimator: ContactEstimator, samples: Iterable[Sample], errors: list[float]) -> Iterator[Sample]:
    """Notes the payload's error once for each load, when it has hung free for `_CARRIED`."""
    mass, due = 0.0, math.inf
    for sample in samples:
        if sample.load and sample.load.mass != mass:
            mass, due = sample.load.mass, sample.time + _CARRIED
        if mass and sample.time >= due:
            errors.append(abs(estimator.payload.mass - mass))
            due = math.inf
        yield sample


def summary(runs: list[Notes]) -> dict[str, str]:
    notes = defaultdict(lambda: np.zeros(0))
    for key in {key for run in runs for key in run}:
        notes[key] = np.concatenate([run.get(key, []) for run in runs])
    row = {}
    if len(notes["cm"]):
        found = np.mean(notes["cm"] <= FOUND)
        row = {
            "Median, cm": f"{np.median(notes['cm']):.2f}",
            "Found, %": f"{100 * found:.0f}",
            "Right link, %": f"{100 * notes['link'].mean():.0f}",
            "Right kind, %": f"{100 * notes['kind'].mean():.0f}",
            "Median, N / N·m": f"{np.median(notes['force']):.2f} / {np.median(notes['moment']):.2f}",
            "Wrong count, %": f"{100 * notes['miscounted'].sum() / notes['touched'].sum():.1f}",
            "Overconfidence, %": f"{100 * (notes['probability'].mean() - found):+.0f}",
            "Peak force error, % (median / worst)": (
                f"{100 * np.median(notes['peak']):.0f} / {100 * notes['peak'].max():.0f}"
                if len(notes["peak"])
                else ""
            ),
            "Largest unfelt, N": f"{notes['unfelt'].max():.1f}",
        }
    if len(delays := 1000 * notes["delay"]):
        row["Delay, ms (median / worst)"] = f"{np.median(delays):.0f} / {delays.max():.0f}"
    if len(notes["lingers"]):
        row["An ended push lingers, ms"] = f"{1000 * notes['lingers'].mean():.0f}"
    if len(notes["torques"]):
        median, high = 100 * np.percentile(notes["torques"], [50, 95])
        row["Implied torques' error, % (median / 95th)"] = f"{median:.0f} / {high:.0f}"
    if len(notes["kg"]):
        row["Payload's error, g (median / worst)"] = (
            f"{1000 * np.median(notes['kg']):.0f} / {1000 * notes['kg'].max():.0f}"
        )
    return row | {
        "Phantoms": f"{notes['phantoms'].sum():.0f}",
        "Blind, %": f"{100 * notes['blind'].sum() / notes['seconds'].sum():.1f}",
        "Seconds": f"{notes['seconds'].sum():.0f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arm_option(parser)
    parser.add_argument(
        "--scenarios", nargs="+", choices=SCENARIOS, default=["touch", "two", "bump", "creep", "guide"]
    )
    add_sensors_option(parser)
    parser.add_argument("--arms", type=int, default=20)
    parser.add_argument("--trials", type=int, default=4, help="For each arm and scenario.")
    parser.add_argument("--seed", type=int, default=1000, help="Of the first arm.")
    parser.add_argument("--wear", choices=WEAR, default="random")
    parser.add_argument("--each", action="store_true", help="A row for each arm.")
    parser.add_argument("--jobs", type=int, default=multiprocessing.cpu_count())
    options = parser.parse_args()
    if min(options.arms, options.trials, options.jobs) < 1:
        parser.error("--arms, --trials and --jobs must be at least 1.")
    for sensors in options.sensors:
        load_arm(options.urdf, sensors)  # builds the surface once, for all processes
    seeds, rows = range(options.seed, options.seed + options.arms), []
    with multiprocessing.get_context("spawn").Pool(options.jobs) as pool:
        for scenario, sensors in itertools.product(options.scenarios, options.sensors):
            jobs = [
                Job(options.urdf, scenario, sensors, seed, options.trials, options.wear) for seed in seeds
            ]
            runs = pool.map(work, jobs, chunksize=1)
            title = {"Scenario": scenario, "Sensors": sensors}
            if options.each:
                rows += [title | {"Arm": str(s)} | summary([run]) for s, run in zip(seeds, runs, strict=True)]
            rows.append(title | summary(runs))
    print(f"{table(rows)}\n\n{options.arms} simulated arms, {options.trials} trials each; {hardware()}")


if __name__ == "__main__":
    main()
