"""How near a sampler's points come to the truth, on single simulated observations."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from contact_flow_filter.filter.proposals import Request
from contact_flow_filter.flow.model import FlowSampler
from contact_flow_filter.flow.sampler import Sampler, Source
from contact_flow_filter.progress import Progress, no_progress
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.channels import channels_of, contact_residual
from contact_flow_filter.robot.kinematics import body_poses, in_root
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.settings import Settings
from contact_flow_filter.simulation.scenarios import draw_faces, draw_point, draw_slant
from contact_flow_filter.values import Array

SAMPLES = 100
_NOISE = (0.1, 0.01, 0.02)  # [N, N·m, N·m] of the base force, the base moment and the joint torques


class Problem(NamedTuple):
    request: Request
    points: Array
    """The true contacts, in the root link."""


def draw_problem(arm: Arm, surface: Surface, count: int, rng: np.random.Generator) -> Problem:
    """Any pose; pushes of 10 to 25 N on different moving links; white noise."""
    poses = body_poses(*arm.chain, rng.uniform(arm.lower, arm.upper))
    channels, deviations = channels_of(arm, Settings()), np.repeat(_NOISE, [3, 3, arm.joint_count])
    residual, points = rng.normal(scale=deviations), []
    for face in draw_faces(surface, count, rng):
        body, normal = int(surface.bodies[face]), surface.normals[face]
        direction = poses[body, :3, :3] @ (draw_slant(normal, rng) - normal)
        points.append(in_root(poses, np.array(body), draw_point(surface, face, rng)))
        residual += contact_residual(
            channels, poses, body, points[-1], rng.uniform(10, 25) * direction / np.linalg.norm(direction)
        )
    return Problem(Request(channels, poses, residual, np.diag(deviations**2), True), np.array(points))


def errors(truth: Array, pairs: Array) -> dict[str, float]:
    """M-RMSE runs from each true point to the nearest sample; C-RMSE from each sample to its true point."""
    squares = np.sum((pairs.reshape(-1, 1, 3) - truth) ** 2, axis=2)
    spans = np.linalg.norm(pairs[:, 0] - pairs[:, -1], axis=1)
    return {
        "m_rmse_cm": 100 * np.sqrt(squares.min(axis=0).mean()),
        "c_rmse_cm": 100 * np.sqrt(squares.min(axis=1).mean()),
        "right_count_pct": 100.0 * (1 + (np.median(spans) > 0.005) == len(truth)),
    }


def score_source(
    source: Source,
    arm: Arm,
    surface: Surface,
    problems: int = 2000,
    seed: int = 0,
    progress: Progress = no_progress,
) -> dict[str, float]:
    """Means over `problems` observations of one contact and as many of two, refined and, for a model, raw."""
    rng, sampler = np.random.default_rng(seed), Sampler(source, surface, SAMPLES)
    results = defaultdict(list)
    for count in progress([1, 2] * problems, "Scoring"):
        request, truth = draw_problem(arm, surface, count, rng)
        refined = sampler.samples(request)
        drawn = {"": (surface.bodies[refined.faces], refined.points)}
        if isinstance(source, FlowSampler):
            drawn["raw_"] = source.draw_raw(request, SAMPLES)
        for kind, (bodies, points) in drawn.items():
            for name, value in errors(truth, in_root(request.poses, bodies, points)).items():
                results[f"{kind}{name}_{count}"].append(value)
    return {name: float(np.mean(values)) for name, values in results.items()}
