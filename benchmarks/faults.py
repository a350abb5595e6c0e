"""Random faults of sensors and drivers: the kind, the channel, the size and the time, also during pushes.

    python -m benchmarks.faults [--count 2000] [--kind TEXT]

An answer is wrong if it has a contact that is not there, or lacks one of over 5 N. Being blind is not wrong,
and an answer that is as wrong without the fault, as for a push that no joint feels, does not count.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.common import load_arm, urdf_path
from benchmarks.injection import KINDS, Answers, Case, Outcome, outcome_of, play
from contact_flow_filter.estimator import ContactEstimator
from contact_flow_filter.settings import Settings
from contact_flow_filter.simulation.scenarios import Scenario
from contact_flow_filter.simulation.simulator import IDEAL, ROUGH, Sample, simulate

LONGEST_WRONG = 0.1
LONGEST_RECOVERY = 0.5
"""[s]"""
# A move of 1.5 s, then a push from 1.7 to 2.5 s on an arm that is still or sways.
_SCENARIO = Scenario(pushes=((0.2, 1.0),), length=1.7, move=1.5, forces=(12.0, 25.0))
_EARLIEST, _LATEST = 0.5, 2.6  # [s] of a fault
_RUNS = 40
RATES = 1000, 500, 250, 200, 100


class Trial(NamedTuple):
    seed: int
    kind: str
    setting: str
    outcome: Outcome


@cache
def _run(urdf: Path, number: int, rate: int) -> tuple[Sample, ...]:
    installation = replace((IDEAL, ROUGH)[number % 2], joint_rate=rate, seed=number)
    scenario = replace(_SCENARIO, varying=number % 4 > 1)
    return tuple(simulate(*load_arm(urdf), scenario, 1, number, installation))


@cache
def _estimator(urdf: Path, use_base_wrench: bool) -> ContactEstimator:
    return ContactEstimator(urdf, Settings(use_base_wrench=use_base_wrench))


def _answers(urdf: Path, use_base_wrench: bool, case: Case) -> Answers:
    estimator = _estimator(urdf, use_base_wrench)
    estimator.reset()
    return play(case, estimator)


@cache
def _sound(urdf: Path, number: int, rate: int, use_base_wrench: bool) -> Answers:
    return _answers(urdf, use_base_wrench, Case(_run(urdf, number, rate), 0.0, 0.0))


def trials(urdf: Path, seeds: Sequence[int], kinds: Sequence[str], rates: Sequence[int]) -> Iterator[Trial]:
    """The kinds take turns; all else is drawn from the seed."""
    for seed in seeds:
        rng, kind = np.random.default_rng([seed, 7]), kinds[seed % len(kinds)]
        number, start = int(rng.integers(_RUNS)), rng.uniform(_EARLIEST, _LATEST - 0.05)
        end = min(start + 0.02 * 75 ** rng.random(), _LATEST)
        rate = rates[number % len(rates)]
        use_wrench = any(word in kind for word in ("wrench", "axis", "tare", "both")) or rng.random() < 0.6
        case = Case(_run(urdf, number, rate), start, end, seed)
        KINDS[kind](case)
        answers = _answers(urdf, use_wrench, case)
        if (outcome := outcome_of(case, answers)).wrong > LONGEST_WRONG:
            outcome = outcome_of(case, answers, _sound(urdf, number, rate, use_wrench))
        setting = f"{rate} Hz, {'with' if use_wrench else 'no'} base sensor, {start:.2f}-{case.end:.2f} s"
        yield Trial(seed, kind, setting, outcome)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--urdf", type=urdf_path, default="reference", help="A file, or a name such as panda."
    )
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="The first seed.")
    parser.add_argument("--kind", default="", help="Only the kinds with this in their name.")
    options = parser.parse_args()
    if not (kinds := [kind for kind in KINDS if options.kind in kind]):
        parser.error(f"The kinds are: {', '.join(KINDS)}.")
    outcomes = defaultdict(list)
    for trial in trials(options.urdf, range(options.first, options.first + options.count), kinds, RATES):
        outcome = trial.outcome
        outcomes[trial.kind].append(outcome)
        if outcome.wrong > LONGEST_WRONG or outcome.recovery > LONGEST_RECOVERY:
            print(
                f"Seed {trial.seed}, {trial.kind} ({trial.setting}): phantom {outcome.phantom:.2f} s, unfelt "
                f"{outcome.unfelt:.2f} s, miscounted {outcome.miscounted:.2f} s, recovery "
                f"{outcome.recovery:.2f} s {sorted({fault.name for fault in outcome.faults})}",
                flush=True,
            )
    outcomes["all"] = [outcome for own in outcomes.values() for outcome in own]
    print("\n| Kind | Faults | Phantom | Unfelt | Miscounted | Longest, ms | Slow to recover |")
    print("| --- |" + " ---: |" * 6)
    for kind, own in outcomes.items():
        over = np.sum([np.array(outcome[:3]) > LONGEST_WRONG for outcome in own], axis=0)
        slow = sum(outcome.recovery > LONGEST_RECOVERY for outcome in own)
        longest = round(1000 * max(outcome.wrong for outcome in own))
        print("| " + " | ".join(map(str, (kind, len(own), *over, longest, slow))) + " |")


if __name__ == "__main__":
    main()
