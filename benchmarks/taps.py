"""How many short taps the joints alone feel: python -m benchmarks.taps

A tap is 10 N for 30 ms, on link 5 or beyond of a simulated arm that has just moved.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks.common import add_arm_option, hardware, load_arm, settings_with, table
from benchmarks.worn import WEAR
from contact_flow_filter import ContactEstimator
from contact_flow_filter.simulation.scenarios import Scenario
from contact_flow_filter.simulation.simulator import simulate

_TAPS = Scenario(
    pushes=((0.5, 0.53), (1.0, 1.03), (1.5, 1.53), (2.0, 2.03)), length=2.2, ramp=0.005, forces=(10.0, 10.0)
)
_FIRST_LINK = 5
_PATIENCE = 0.1  # [s] from a tap's start


def delays(urdf: Path, wear: str, seeds: Iterable[int], trials: int) -> list[float]:
    """From each tap's start to the first contact that is reported [s]; infinite if none is."""
    (arm, surface), found = load_arm(urdf), dict[tuple[int, int], float]()
    for seed in seeds:
        estimator, tap, start = ContactEstimator(urdf, settings_with(urdf, "joints")), (seed, -1), -np.inf
        for sample in simulate(arm, surface, _TAPS, trials, seed, WEAR[wear](seed)):
            answer = sample.give(estimator)
            for contact in sample.contacts:
                if arm.links[contact.link][0] >= _FIRST_LINK and (seed, contact.id) not in found:
                    tap, start = (seed, contact.id), sample.time
                    found[tap] = np.inf
            if isinstance(answer, list) and answer and sample.time - start < _PATIENCE:
                found[tap] = min(found[tap], sample.time - start)
    return list(found.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arm_option(parser)
    parser.add_argument("--arms", type=int, default=3)
    parser.add_argument("--trials", type=int, default=7, help="Of four taps, for each arm.")
    parser.add_argument("--seed", type=int, default=1000, help="Of the first arm.")
    options, rows = parser.parse_args(), []
    for wear in WEAR:
        own = delays(options.urdf, wear, range(options.seed, options.seed + options.arms), options.trials)
        felt, median = f"{100 * np.isfinite(own).mean():.0f}", f"{1000 * np.median(own):.0f}"
        rows.append({"Wear": wear, "Taps": str(len(own)), "Felt, %": felt, "Median delay, ms": median})
    print(f"{table(rows)}\n\n{options.arms} simulated arms; {hardware()}")


if __name__ == "__main__":
    main()
