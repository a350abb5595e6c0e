"""Experiments B and C and the harder scenarios, for every method: python -m benchmarks.run

Finished batches are kept in the output folder, so a stopped run carries on. Empty it after a change.
"""

import argparse
import json
import multiprocessing
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from benchmarks import figures, trials
from benchmarks.baselines import BASELINES, Tuning
from benchmarks.common import add_arm_option, hardware, load_arm, observe, table
from contact_flow_filter.files import replacing

BATCH = 20
"""Trials that share one observer, which starts knowing nothing of the arm."""
TUNINGS = Path(__file__).with_name("tunings.json")
_WITH_POSTERIOR = ("steady", "moving")


class Job(NamedTuple):
    urdf: Path
    experiment: str
    seed: int
    methods: tuple[str, ...]
    folder: Path

    def path(self, method: str) -> Path:
        return self.folder / f"{self.experiment}-{self.seed}-{method}.json"


def work(job: Job) -> None:
    if not (left := [method for method in job.methods if not job.path(method).exists()]):
        return
    scenario = trials.EXPERIMENTS[job.experiment]
    run = observe(job.urdf, scenario, BATCH, job.seed, use_base_wrench=job.experiment != "joints-only")
    targets = trials.posteriors(job.urdf, run) if job.experiment in _WITH_POSTERIOR else {}
    tunings = json.loads(TUNINGS.read_text())
    for method in left:
        tuning = Tuning(**tunings.get(method, {}))
        contact_filter = trials.make_filter(method, job.urdf, job.seed, max(len(scenario.pushes), 2), tuning)
        with replacing(job.path(method)) as scratch:
            scratch.write_text(
                json.dumps(trials.score(contact_filter, job.urdf, run, targets) if contact_filter else [])
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arm_option(parser)
    parser.add_argument(
        "--experiments", nargs="+", choices=trials.EXPERIMENTS, default=list(trials.EXPERIMENTS)
    )
    parser.add_argument(
        "--methods", nargs="+", choices=[*trials.OURS, *BASELINES], default=[*trials.OURS, *BASELINES]
    )
    parser.add_argument("--trials", type=int, default=40, help="For each scenario, in steps of 20.")
    parser.add_argument("--b-trials", type=int, default=2000, help="For Experiment B.")
    parser.add_argument("--seed", type=int, default=1000, help="Of the first batch.")
    parser.add_argument("--jobs", type=int, default=multiprocessing.cpu_count())
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"))
    options = parser.parse_args()
    folder = options.out / f"{load_arm(options.urdf)[0].name}-{len(load_arm(options.urdf)[1].bodies)}"
    jobs = []
    for experiment in options.experiments:
        methods = tuple(m for m in options.methods if (experiment, m) != ("joints-only", "line of force"))
        batches = -(-(options.b_trials if experiment == "B" else options.trials) // BATCH)
        first = options.seed + 1000 * list(trials.EXPERIMENTS).index(experiment)
        jobs += [Job(options.urdf, experiment, first + batch, methods, folder) for batch in range(batches)]
    with multiprocessing.get_context("spawn").Pool(options.jobs, maxtasksperchild=5) as pool:
        for done, _ in enumerate(pool.imap_unordered(work, jobs), 1):
            print(f"\r{done} of {len(jobs)} batches", end="", flush=True)

    results: figures.Results = defaultdict(dict)
    for job in jobs:
        for method in job.methods:
            if phases := json.loads(job.path(method).read_text()):
                results[job.experiment].setdefault(method, []).extend(phases)
    bins = [
        {
            "Base sensor": "yes" if wrench else "no",
            "Published probability": f"{low:.1f}–{low + 0.2:.1f}",
            "Estimates": str(count),
            "Mean": f"{mean:.2f}",
            "Measured": f"{true:.2f}",
        }
        for wrench in (True, False)
        for low, count, mean, true in figures.calibration(results, wrench)
    ]
    heading = (
        f"Simulated. {hardware()}. Seeds: {options.seed} + 1000 × the experiment's number + the batch's."
    )
    text = f"{heading} Brackets hold 95% intervals.\n\n{table(figures.rows(results))}\n\n{table(bins)}\n"
    (folder / "results.md").write_text(text, "utf-8")
    figures.plot(results, folder / "results.png")
    print(
        f"\n{table(figures.rows(results, intervals=False))}\n\n{table(bins)}\n\n"
        f"Wrote results.md and results.png in {folder}."
    )


if __name__ == "__main__":
    main()
