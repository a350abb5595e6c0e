"""The filter's step beside the yardstick, in one run: python -m benchmarks.step_speed

The yardstick is a Python loop over `qpsolvers` with DAQP that solves 100 cone QPs for each contact. Only
the solver calls are timed. The sampler has its own thread in use, so its time is left out of the step.
"""

import argparse
import gc
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import qpsolvers

from benchmarks.common import (
    SENSORS,
    add_arm_option,
    add_sensors_option,
    hardware,
    load_arm,
    observe,
    settings_with,
    table,
)
from contact_flow_filter import compiled
from contact_flow_filter.filter.cones import FACETS
from contact_flow_filter.filter.likelihood import whitened
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.simulation.sample_quality import draw_problem
from contact_flow_filter.simulation.scenarios import SCENARIOS
from contact_flow_filter.tracker import build_filter


def yardstick(arm: Arm, surface: Surface, count: int, rng: np.random.Generator) -> float:
    """Seconds for one step's QPs, each over the weights of the cones' edges."""
    request, _ = draw_problem(arm, surface, count, rng)
    measurement = whitened(request.channels, request.poses, request.residual, request.covariance)
    angles, problems = 2 * np.pi * np.arange(FACETS // 2) / (FACETS // 2), []
    for faces in rng.integers(surface.starts[1], len(surface.bodies), (100 * count, count)):
        columns = []
        for face in faces:
            normal = surface.normals[face].astype(float)
            edges = (
                0.5 * np.column_stack([np.cos(angles), np.sin(angles)]) @ compiled.tangents(tuple(normal))
                - normal
            )
            columns.append(
                measurement.maps[surface.bodies[face]].T
                @ np.hstack([edges, np.cross(surface.centres[face], edges)]).T
            )
        effects = np.hstack(columns)
        problems.append((effects.T @ effects + 1e-3 * np.eye(4 * count), -effects.T @ measurement.residual))
    lower, started = np.zeros(4 * count), time.perf_counter()
    for quadratic, linear in problems:
        qpsolvers.solve_qp(quadratic, linear, lb=lower, solver="daqp")
    return time.perf_counter() - started


def timed(urdf: Path, sensors: str, trials: int) -> list[dict[str, str]]:
    """A row for one contact, and one for two. The yardstick is the same for every set of sensors."""
    (arm, surface), rng = load_arm(urdf, sensors), np.random.default_rng(0)
    run = observe(urdf, SCENARIOS["moving"], trials, seed=5, sensors=sensors)
    contact_filter, proposer = build_filter(arm, surface, settings_with(urdf, sensors), live=False)
    # The sampler has a thread of its own in the node. Here it works between the steps.
    requests, sample = [], proposer.ask
    proposer.ask = lambda request: requests.append(request) or True
    steps, marks, alive = (defaultdict(list) for _ in range(3))
    gc.freeze()
    for tick, (observation, truth) in enumerate(run):
        if observation is None:
            continue
        started = time.perf_counter()
        contact_filter.step(observation)
        steps[len(truth)].append(time.perf_counter() - started)
        if requests:
            sample(requests.pop())
        alive[len(truth)].append(len(contact_filter.hypotheses))
        if truth and len(contact_filter.hypotheses) and tick % 500 == 250:
            marks[len(truth)].append(yardstick(*load_arm(urdf), len(truth), rng))

    rows = []
    for count in (1, 2):
        (median, p99), mark = np.percentile(steps[count], [50, 99]), np.median(marks[count])
        rows.append(
            {
                "Sensors": sensors,
                "Contacts": str(count),
                "Yardstick [ms]": f"{1000 * mark:.2f}",
                "Step median [ms]": f"{1000 * median:.3f}",
                "mean": f"{1000 * np.mean(steps[count]):.3f}",
                "p99": f"{1000 * p99:.3f}",
                "Times faster": f"{mark / median:.0f}",
                "p99 / median": f"{p99 / median:.1f}",
                "Hypotheses, mean and most": f"{np.mean(alive[count]):.0f}, {max(alive[count])}",
            }
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arm_option(parser)
    add_sensors_option(parser, SENSORS[:1])
    parser.add_argument("--trials", type=int, default=10)
    options = parser.parse_args()
    rows = [row for sensors in options.sensors for row in timed(options.urdf, sensors, options.trials)]
    print(f"{hardware()}; {load_arm(options.urdf)[0].name}\n\n{table(rows)}")


if __name__ == "__main__":
    main()
