"""What each tuned number of the observer is worth: python -m benchmarks.observer_ablation

Each is taken out in turn, on random worn arms. A number earns its place if, without it, untouched work comes
nearer to a phantom, or pushes are felt later. The priors are left in: they are sizes of real effects.
"""

import argparse
import itertools
import multiprocessing
from dataclasses import replace
from types import ModuleType

import numpy as np
from numba.core.caching import NullCache
from numba.core.dispatcher import Dispatcher

from benchmarks.common import load_arm, table, urdf_path
from contact_flow_filter import Fault, Settings
from contact_flow_filter.observer import (
    bands,
    correction,
    detector,
    drift,
    fading,
    learning,
    measurement,
    momentum,
    noise,
)
from contact_flow_filter.observer.observer import Observer
from contact_flow_filter.simulation.scenarios import SCENARIOS
from contact_flow_filter.simulation.simulator import Installation, Sample, simulate

_NEVER = 1e9
WITHOUT: dict[ModuleType, dict[str, object]] = {
    detector: {
        "_MOVING_TAILS": 0.0, "_OVERCONFIDENCE": 1.0, "_FLOOR": (1e-3,) * 3, "_PLAIN_FLOOR": (0.0,) * 3,
        "_WRONG_MODEL": (0.0,) * 3, "_SHRINKAGE": 0.0, "_UNDOING": 0.0, "_DOUBTED_TAILS": _NEVER,
    },
    correction: {"PLAIN": _NEVER, "_TEACHING_AGE": 0, "_UNDONE": 0.0},
    fading: {"_FADED": 0.0},
    learning: {"_OVERLAP": 1.0, "_ROUGHEST": _NEVER},
    drift: {
        "_STRAYED": _NEVER, "_RESTING_TIME": _NEVER, "_SHAKEN_TIME": _NEVER, "_WINDUP": _NEVER,
        "_LEFT_BEHIND": 0.0, "_STICTION_BOUND": 0.0, "_POSE_LENGTH": _NEVER,
    },
    measurement: {"_TAIL_DOUBT": 0.0, "_LEAST_COMPLIANCE": 0.0, "_SLIGHT_SWING": 0.0, "_STILL": -1.0},
    noise: {"_JOLT_STIFFNESS": 0.0, "_LEAST": 0.0, "_BENDING_DOUBT": 0.0, "_EAGERNESS": 0.0},
    bands: {"_NOISE_GATE": 0.0, "_MISWEIGHED": 0.0},
    momentum: {"_USUAL": _NEVER},
}  # fmt: skip
_CALLERS = {detector: [correction], drift: [measurement], noise: [measurement], bands: [momentum]}
_CASES = replace(SCENARIOS["work"], length=30.0), SCENARIOS["touch"], SCENARIOS["bump"], SCENARIOS["creep"]
_runs: list[tuple[bool, list[Sample]]] = []


def take_out(module: ModuleType, name: str) -> None:
    """Kernels have the numbers compiled in, so those that may use this one are compiled anew."""
    setattr(module, name, WITHOUT[module][name])
    kernels = [
        k for m in (module, *_CALLERS.get(module, [])) for k in vars(m).values() if isinstance(k, Dispatcher)
    ]
    stale = {name}
    for kernel in kernels * 3:
        if stale.intersection(kernel.py_func.__code__.co_names):
            stale.add(kernel.py_func.__name__)
            kernel._cache = NullCache()
            kernel._reset_overloads()


def row(which: tuple[int, int] | None) -> dict[str, str]:
    label = "Nothing"
    if which:
        module = list(WITHOUT)[which[0]]
        take_out(module, name := list(WITHOUT[module])[which[1]])
        label = f"`{module.__name__.rpartition('.')[2]}.{name}`"
    arm, shares, delays, unfelt, false, unsure = load_arm(urdf_path("panda"))[0], [], [], [], 0, 0
    for base_sensor, samples in _runs:
        observer = Observer(arm, Settings(use_base_wrench=base_sensor))
        answers = [(sample, sample.give(observer), observer.correction.suspicion) for sample in samples]
        for pushed, group in itertools.groupby(answers[30:], lambda answer: bool(answer[0].contacts)):
            phase = list(group)
            touched = [not isinstance(r, Fault) and r.touched for _, r, _ in phase]
            if pushed:
                forces = [np.linalg.norm(s.contacts[0].force) for s, _, _ in phase]
                delays.append(np.argmax([*touched, True]))
                clear = [
                    f * (not isinstance(r, Fault) and not r.touched)
                    for f, (_, r, _) in zip(forces, phase, strict=True)
                ]
                unfelt.append(max(min(clear[i : i + 10]) for i in range(max(len(clear) - 10, 1))))
            else:
                shares += [share for _, _, share in phase[10:]]
                false, unsure = (
                    false + sum(touched[10:]),
                    unsure + sum(isinstance(r, Fault) for _, r, _ in phase[10:]),
                )
    return {
        "Without": label,
        "Nearness": f"{100 * np.quantile(shares, 0.999):.0f}",
        "False, s": f"{false / 100:.2f}",
        "Unsure, s": f"{unsure / 100:.2f}",
        "Delay, ms": f"{10 * np.mean(np.minimum(delays, 30)[np.less(delays, 50)]):.0f}",
        "Unfelt, N": f"{np.mean(unfelt):.1f} / {max(unfelt):.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--arms", type=int, default=8, help="Each runs at 100 Hz; one in four has a base sensor."
    )
    parser.add_argument("--seed", type=int, default=4000, help="Of the first arm.")
    parser.add_argument("--jobs", type=int, default=multiprocessing.cpu_count())
    options = parser.parse_args()
    for seed in range(options.seed, options.seed + options.arms):
        worn = replace(Installation.worn(seed), joint_rate=100.0, lost=0.0)
        for scenario in _CASES[: 3 + seed % 2]:
            _runs.append(
                (seed % 4 == 0, list(simulate(*load_arm(urdf_path("panda")), scenario, 1, seed, worn)))
            )
    rows, each = [row(None)], [(m, n) for m, names in enumerate(WITHOUT.values()) for n in range(len(names))]
    with multiprocessing.get_context("fork").Pool(options.jobs, maxtasksperchild=1) as pool:
        print(table([*rows, *pool.map(row, each, 1)]))


if __name__ == "__main__":
    main()
