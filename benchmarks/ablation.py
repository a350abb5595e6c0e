"""What each part of the filter's model is worth: python -m benchmarks.ablation

Each row takes one part out, by setting its number to a value at which it does nothing, and runs the filter
again on the same observations. All figures are simulated.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from benchmarks import worn
from benchmarks.common import add_arm_option, load_arm, table
from contact_flow_filter import Fault, Settings
from contact_flow_filter.filter.model import MODEL
from contact_flow_filter.observer.observer import Observer
from contact_flow_filter.simulation.scenarios import SCENARIOS
from contact_flow_filter.simulation.simulator import Installation, simulate
from contact_flow_filter.tracker import build_filter

WITHOUT = {
    "birth_odds": 1e3,  # about what the rest of a contact's prior costs
    "death_odds": 0.0,
    "slide_odds": 1.0,
    "slide_speed": 1e-4,
    "force": 1000.0,
    "heavy_force": 1e6,
    "slant": 3.0,
    "mesh_error": 0.03,
    "apart": 0.0,
    "agility": 0.0,
    "tremor": 1e-4,
    "least_change": 1.0,
    "jump_tail": 1e6,
    "light_tail": 1e6,
    "error_tail": 1e6,
    "persistence": 0.0,
    "error_travel": 1e6,
    "occam_limit": 100.0,
    "width": 1.0,
    "alike": 1e6,
}


class Case(NamedTuple):
    scenario: str
    worn: bool
    base_sensor: bool


CASES = {
    "`two`": Case("two", True, True),
    "`bump`, joints": Case("bump", True, False),
    "Flawless `steady`": Case("steady", False, True),
    "Flawless `sliding`": Case("sliding", False, True),
}


def notes_of(urdf: Path, case: Case, seed: int, trials: int, names: list[str]) -> dict[str, worn.Notes]:
    """For one arm: the observer runs once, and the filter once for each name."""
    (arm, surface), scenario = load_arm(urdf), SCENARIOS[case.scenario]
    settings = Settings(use_base_wrench=case.base_sensor)
    observer, run, notes = Observer(arm, settings), [], {}
    installation = Installation.worn(seed) if case.worn else Installation()
    for sample in simulate(arm, surface, scenario, trials, seed, installation):
        result = observer.add_joints(sample.time, sample.position, sample.effort, sample.velocity)
        run.append((sample.time, sample.contacts, result))
        if sample.wrench is not None:
            observer.add_wrench(sample.time, sample.wrench)
    for name in names:
        model = MODEL._replace(**{name: WITHOUT[name]}) if name else MODEL
        step = build_filter(arm, surface, settings, False, model=model)[0].step
        answers = (
            worn.Answer(time, truth, result if isinstance(result, Fault) else step(result))
            for time, truth, result in run
        )
        notes[name] = worn.score(arm, answers, len(scenario.pushes))
    return notes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arm_option(parser)
    parser.add_argument("--without", nargs="+", choices=WITHOUT, default=list(WITHOUT))
    parser.add_argument("--arms", type=int, default=10)
    parser.add_argument("--trials", type=int, default=3, help="For each arm and case.")
    parser.add_argument("--seed", type=int, default=1000, help="Of the first arm.")
    options = parser.parse_args()
    names = ["", *options.without]
    rows = {name: {"Without": f"`{name}`" if name else "Nothing"} for name in names}
    for title, case in CASES.items():
        runs = defaultdict(list)
        for seed in range(options.seed, options.seed + options.arms):
            for name, notes in notes_of(options.urdf, case, seed, options.trials, names).items():
                runs[name].append(notes)
        for name, row in rows.items():
            figures = worn.summary(runs[name])
            row[title] = " / ".join(figures[key] for key in ("Median, cm", "Found, %", "Wrong count, %"))
    print(f"{table(list(rows.values()))}\n\nMedian error [cm] / found [%] / wrong count [%].")


if __name__ == "__main__":
    main()
