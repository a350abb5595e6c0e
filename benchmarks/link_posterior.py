"""Which link is pushed, from joint torques alone: the filter beside the exhaustive posterior.

python -m benchmarks.link_posterior
"""

import argparse
from collections import Counter
from collections.abc import Sequence

import numpy as np

from benchmarks.common import add_arm_option, channels_in, load_arm, observe, phases, table
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.channels import sensor_map
from contact_flow_filter.robot.kinematics import body_poses, in_root
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.settings import Settings
from contact_flow_filter.simulation.scenarios import Scenario
from contact_flow_filter.simulation.simulator import WORN
from contact_flow_filter.tracker import build_filter
from contact_flow_filter.values import Array, Observation

_TAPS = Scenario(pushes=((0.5, 1.0),), length=1.4, move=1.5, ramp=0.2, forces=(10.0, 30.0))
_STRIDE, _DRAWS = 9, 12  # of the faces, and forces for each
_WIDTH = 20.0  # [N] of the Gaussian that the forces are drawn under


def body_posterior(arm: Arm, surface: Surface, observations: Sequence[Observation]) -> Array:
    """Each body's probability, given the mean torque of a still arm. Forces go by importance sampling."""
    faces = np.arange(surface.starts[1], len(surface.bodies), _STRIDE)
    bodies, poses = surface.bodies[faces], body_poses(*arm.chain, observations[-1].lagged_position)
    points, rows = (
        in_root(poses, bodies, surface.centres[faces]),
        sensor_map(channels_in(arm, observations[0]), poses),
    )
    normals = np.einsum("nij,nj->ni", poses[bodies, :3, :3], surface.normals[faces])
    torques = np.mean([o.residual for o in observations], axis=0)
    noise = np.mean([o.noise.sensor / 3 + o.noise.model for o in observations], axis=0)
    whiten = np.linalg.inv(np.linalg.cholesky(noise))
    felt = np.arange(len(rows)) < bodies[:, None]
    maps = whiten @ ((rows[:, :3] + np.cross(rows[:, 3:], points[:, None])) * felt[..., None])
    precision = maps.swapaxes(1, 2) @ maps + np.eye(3) / _WIDTH**2
    pull = (whiten @ torques @ maps)[..., None]
    mean = np.linalg.solve(precision, pull)
    evidence = ((pull * mean).sum(axis=(1, 2)) - np.linalg.slogdet(precision)[1]) / 2
    noise = np.random.default_rng(0).normal(size=(len(faces), 3, _DRAWS))
    forces = mean + np.linalg.cholesky(np.linalg.inv(precision)) @ noise
    sizes = np.linalg.norm(forces, axis=1)
    slants = np.arccos((-np.einsum("ni,nik->nk", normals, forces) / sizes).clip(-1, 1))
    # The prior: a cone of 0.5 rad with a heavy tail, and a log-normal size about 17 N.
    prior = (
        -3 * np.log1p((slants - 0.5).clip(0) ** 2 / 0.06) - np.log(sizes / 17) ** 2 / 2 - 3 * np.log(sizes)
    )
    weights = evidence[:, None] + prior + (sizes / _WIDTH) ** 2 / 2
    masses = np.bincount(bodies, np.exp(weights - weights.max()).mean(axis=1), len(poses))
    return masses / masses.sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arm_option(parser)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1000)
    options = parser.parse_args()
    arm, surface = load_arm(options.urdf)
    ours, _ = build_filter(arm, surface, Settings(use_base_wrench=False), live=False)
    run = observe(options.urdf, _TAPS, options.trials, options.seed, False, WORN)
    right: Counter[str] = Counter()
    for phase in phases(run):
        observations, truth = [run[tick][0] for tick in phase if run[tick][0]], run[phase.start][1]
        results = [ours.step(observation) for observation in observations]
        seen = Counter(arm.links[c.link][0] for found in results if isinstance(found, list) for c in found)
        if truth and seen:
            sizes = np.array([np.linalg.norm(o.residual) for o in observations])
            firm = [o for o, size in zip(observations, sizes, strict=True) if size > sizes.max() / 2]
            body = arm.links[truth[0].link][0]
            right["Detected"] += 1
            right["Right link, the filter"] += seen.most_common(1)[0][0] == body
            right["Right link, the posterior"] += body_posterior(arm, surface, firm).argmax() == body
    print(table([{f"{name} [%]": f"{100 * count / options.trials:.1f}" for name, count in right.items()}]))


if __name__ == "__main__":
    main()
