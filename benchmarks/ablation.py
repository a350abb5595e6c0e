"""What each number of the filter's model is worth: python -m benchmarks.ablation

Each row takes one part out, by setting its number to a value at which it does nothing, and runs the filter
again on the case that the part is for. The observer runs once for each case. All figures are simulated.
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


class Case(NamedTuple):
    scenario: str
    worn: bool
    base_sensor: bool
    without: dict[str, float]


CASES = {
    "`two`": Case(
        "two",
        True,
        True,
        {
            "death_odds": 0.0,
            "mesh_error": 0.03,
            "agility": 0.0,
            "jump_tail": 1e6,
            "persistence": 0.0,
            "alike": 1e6,
        },
    ),
    "`two`, joints": Case(
        "two",
        True,
        False,
        {"birth_odds": 1e6, "onset_odds": 1.0, "grasp_odds": 1e4, "switch_odds": 1.0, "extent": MODEL.width},
    ),
    "`bump`, joints": Case(
        "bump", True, False, {"force": 1000.0, "slant": 3.0, "light_tail": 1e6, "width": 1.0}
    ),
    "`guide`, joints": Case("guide", True, False, {"reach": 0.3, "turning": 1.0, "slide_odds": 1.0}),
    "Flawless `same-link`": Case("same-link", False, True, {"tremor": 1e-4}),
    "Flawless `sliding`": Case("sliding", False, True, {"slide_speed": 1e-4}),
}
_SHOWN = ("Median, cm", "Found", "Right kind", "Wrong count", "Overconfidence", "Peak force", "An ended")


def notes_of(urdf: Path, case: Case, seed: int, trials: int) -> dict[str, worn.Notes]:
    """For one arm, by the name that was taken out."""
    (arm, surface), scenario = load_arm(urdf), SCENARIOS[case.scenario]
    settings = Settings(use_base_wrench=case.base_sensor)
    observer, run, notes = Observer(arm, settings), [], {}
    installation = Installation.worn(seed) if case.worn else Installation()
    for sample in simulate(arm, surface, scenario, trials, seed, installation):
        result = observer.add_joints(sample.time, sample.position, sample.effort, sample.velocity)
        run.append((sample.time, sample.contacts, result))
        if sample.wrench is not None:
            observer.add_wrench(sample.time, sample.wrench)
    for name in ("", *case.without):
        model = MODEL._replace(**{name: case.without[name]}) if name else MODEL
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
    parser.add_argument("--arms", type=int, default=10)
    parser.add_argument("--trials", type=int, default=2, help="For each arm and case.")
    parser.add_argument("--seed", type=int, default=1000, help="Of the first arm.")
    options = parser.parse_args()
    rows = []
    for title, case in CASES.items():
        runs = defaultdict(list)
        for seed in range(options.seed, options.seed + options.arms):
            for name, notes in notes_of(options.urdf, case, seed, options.trials).items():
                runs[name].append(notes)
        for name, own in runs.items():
            figures = {key: value for key, value in worn.summary(own).items() if key.startswith(_SHOWN)}
            rows.append(
                {"Case": "" if name else title, "Without": f"`{name}`" if name else "Nothing"} | figures
            )
    print(table(rows))


if __name__ == "__main__":
    main()
