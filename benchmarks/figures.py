"""From scored phases to the figures, each with a 95% bootstrap interval over the phases."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.trials import FOUND, Phase

Results = dict[str, dict[str, list[Phase]]]
"""By experiment, then by method."""
Statistic = Callable[[list[Phase]], float]


def pooled(phases: list[Phase], key: str) -> np.ndarray:
    return np.concatenate([phase.get(key, []) for phase in phases])


def mean_rmse(key: str) -> Statistic:
    """The RMSE within each phase, averaged over the phases."""
    return lambda phases: np.mean(
        [np.sqrt(np.mean(np.square(p[key]))) for p in phases if key in p] or [np.nan]
    )


def faulty(phases: list[Phase]) -> float:
    return 100 * np.mean([phase["wrong_ms"] > 0 for phase in phases])


BY_COUNT: dict[str, Statistic] = {
    "Median [cm]": lambda phases: np.median(pooled(phases, "paired_cm")),
    "Found [%]": lambda phases: 100 * np.mean(pooled(phases, "paired_cm") <= FOUND),
    "Median [N]": lambda phases: np.median(pooled(phases, "paired_n")),
    "M-RMSE [cm]": mean_rmse("nearest_cm"),
    "W-RMSE [cm]": mean_rmse("point_cm"),
    "W-RMSE [N]": mean_rmse("force_n"),
    "EMD [cm]": mean_rmse("emd_cm"),
    "EMD, one observation [cm]": mean_rmse("last_emd_cm"),
    "PLS": lambda phases: np.median(pooled(phases, "pls")) if any("pls" in p for p in phases) else np.nan,
    "Success [%]": lambda phases: 100 * np.mean([phase["success"] for phase in phases]),
    "Faulty [%]": faulty,
    "Delay [ms]": lambda phases: np.median([phase["delay"] for phase in phases]),
    "Ids kept [%]": lambda phases: 100 * np.mean([phase["ids"] <= phase["count"] for phase in phases]),
    "Step [ms]": lambda phases: np.mean([phase["step_ms"] for phase in phases]),
}


def interval(statistic: Statistic, phases: list[Phase]) -> tuple[float, float, float]:
    rng = np.random.default_rng(0)
    again = [statistic([phases[i] for i in rng.integers(len(phases), size=len(phases))]) for _ in range(100)]
    value = statistic(phases)
    return (value, *np.nanpercentile(again, [2.5, 97.5])) if np.isfinite(value) else (np.nan,) * 3


def cell(statistic: Statistic, phases: list[Phase], intervals: bool) -> str:
    value, low, high = interval(statistic, phases) if intervals else (statistic(phases), 0, 0)
    return "" if np.isnan(value) else f"{value:.3g}" + (f" ({low:.3g}–{high:.3g})" if intervals else "")


def rows(results: Results, intervals: bool = True) -> list[dict[str, str]]:
    """A row for each experiment, method and kind of phase."""
    table = []
    for experiment, methods in results.items():
        for method, phases in methods.items():
            groups = {str(n): [p for p in phases if p["count"] == n] for n in (1, 2, 3)}
            if experiment == "B":
                groups = {
                    f"{a}→{b}": [p for p in phases if (p["before"], p["count"]) == (a, b)]
                    for a, b in ((0, 1), (1, 2), (2, 1))
                }
            name = {"Experiment": experiment, "Method": method}
            for label, group in groups.items():
                if group:
                    cells = {
                        title: cell(statistic, group, intervals) for title, statistic in BY_COUNT.items()
                    }
                    table.append(name | {"Contacts": label, "Phases": str(len(group))} | cells)
            touched = [p for p in phases if p["count"]]
            phantom = sum(p["wrong_ms"] for p in phases if not p["count"])
            overall = {
                "Faulty [%]": cell(faulty, touched, intervals),
                "Delay [ms]": cell(BY_COUNT["Delay [ms]"], touched, intervals),
            }
            table.append(
                name
                | {"Contacts": "any", "Phases": str(len(touched)), "Phantom [ms]": str(phantom)}
                | overall
            )
    return table


def calibration(results: Results, wrench: bool = True) -> list[tuple[float, int, float, float]]:
    """For each fifth of the published probability: its start, the estimates in it, their mean, the truth."""
    phases = [
        phase
        for experiment, methods in results.items()
        if (experiment != "joints-only") == wrench
        for phase in methods.get("ours", [])
    ]
    stated, errors = (pooled(phases or [{}], key) for key in ("probability", "paired_cm"))
    bins = [(low, (stated >= low) & (stated < low + 0.2 + 0.1 * (low > 0.7))) for low in np.arange(5) / 5]
    return [
        (low, int(mask.sum()), stated[mask].mean(), np.mean(errors[mask] <= 2.0))
        for low, mask in bins
        if mask.any()
    ]


def plot(results: Results, path: Path) -> None:
    """The distribution of the point's error for each experiment's most contacts, then the calibration."""
    columns = min(len(results) + 1, 4)
    figure = Figure(figsize=(3.6 * columns, 2.9 * -(-(len(results) + 1) // columns)), layout="constrained")
    panels = list(figure.subplots(-(-(len(results) + 1) // columns), columns, squeeze=False).flat)
    colours = {
        method: f"C{i}" for i, method in enumerate(dict.fromkeys(m for ms in results.values() for m in ms))
    }
    for axes, (experiment, methods) in zip(panels, results.items(), strict=False):
        for method, phases in methods.items():
            most = max(phase["count"] for phase in phases)
            errors = pooled([phase for phase in phases if phase["count"] == most], "paired_cm")
            axes.ecdf(errors.clip(0.005), label=method, color=colours[method])
        axes.set(
            title=f"{experiment}, {most} at once",
            xscale="log",
            xlim=(0.01, 30),
            xlabel="Error [cm]",
            ylabel="Share",
        )
    max(panels[: len(results)], key=lambda axes: len(axes.lines)).legend(fontsize=7)
    axes = panels[len(results)]
    axes.plot([0, 1], [0, 1], color="0.8")
    axes.plot(*np.reshape(calibration(results), (-1, 4))[:, 2:].T, "o-")
    axes.set(title="Within 2 cm", xlabel="Published probability", ylabel="Measured")
    for axes in panels[len(results) + 1 :]:
        axes.set_axis_off()
    figure.savefig(path, dpi=90)
