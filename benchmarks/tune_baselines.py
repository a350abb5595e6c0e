"""Tune each baseline by coordinate descent, on trials that the benchmark does not use.

python -m benchmarks.tune_baselines
"""

import argparse
import json
from dataclasses import asdict, replace

import numpy as np

from benchmarks import figures, trials
from benchmarks.baselines import Tuning
from benchmarks.common import add_arm_option, observe
from benchmarks.run import TUNINGS
from contact_flow_filter.simulation.scenarios import Scenario

CHOICES = {
    "threshold": (30.0, 60.0, 150.0, 400.0),
    "sigma": (0.001, 0.002, 0.004, 0.008),
    "alpha": (0.03, 0.1, 0.3, 1.0),
    "patience": (5, 15, 40),
    "friction": (0.6, 0.8, 1.2),
    "exploration": (5, 20, 60),
}
_OPEN = {
    "line of force": ["friction"],
    "dual only": ["alpha", "friction"],
    "CPF": list(CHOICES)[:-1],
    "paper": list(CHOICES)[:-1],
    "MCP-EP": list(CHOICES),
}
_SCENARIO = Scenario(pushes=((0.3, 1.5), (0.65, 1.15)), length=1.6, move=1.2, varying=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arm_option(parser)
    parser.add_argument("--trials", type=int, default=20)
    options = parser.parse_args()
    run = observe(options.urdf, _SCENARIO, options.trials, seed=7)

    def badness(method: str, tuning: Tuning) -> float:
        """The mean W-RMSE in centimetres, and a tenth of the percentage of faulty phases."""
        phases = trials.score(trials.make_filter(method, options.urdf, 0, 2, tuning), options.urdf, run, {})
        touched = [phase for phase in phases if phase["count"]]
        return figures.mean_rmse("point_cm")(touched) + figures.faulty(touched) / 10

    tunings = {}
    for method, names in _OPEN.items():
        best = Tuning()
        least = badness(method, best)
        for name in names:
            others = [
                replace(best, **{name: value}) for value in CHOICES[name] if value != getattr(best, name)
            ]
            scores = [badness(method, other) for other in others]
            if min(scores) < least:
                best, least = others[int(np.argmin(scores))], min(scores)
        tunings[method] = {name: asdict(best)[name] for name in names}
        print(f"{method}: {least:.2f} with {tunings[method]}", flush=True)
    TUNINGS.write_text(json.dumps(tunings, indent=2) + "\n")


if __name__ == "__main__":
    main()
