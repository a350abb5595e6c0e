"""The smallest push that is felt, all over the skin."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.channels import channels_of, sensor_map
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.settings import Settings
from contact_flow_filter.values import Array

UNFELT = 100.0
"""[N] Anything more is given as this."""
_MOST_POSES = 60

TouchTest = tuple[Array, tuple[Array, float]]
"""The joints' positions, and what `Observer.sensitivity` gave there."""


class LinkForces(NamedTuple):
    link: str
    typical: float
    """The median over its skin and the poses [N]."""
    most: float
    """What is felt in nine cases of ten [N]."""


class Sensitivity(NamedTuple):
    position: Array
    """The most central of the poses."""
    faces: Array
    """For each face, the median over the poses [N]."""
    links: list[LinkForces]

    def lines(self) -> Iterator[str]:
        def force(value: float) -> str:
            return f"{value:12.1f}" if value < UNFELT else f"{f'over {UNFELT:.0f}':>12}"

        width = max(len(row.link) for row in self.links) + 2
        yield "The smallest force that is felt, as a sudden push in these poses [N]:"
        yield f"{'link':{width}}{'median':>12}{'9 in 10':>12}"
        yield from (f"{link:{width}}{force(typical)}{force(most)}" for link, typical, most in self.links)


def sensitivity_of(arm: Arm, surface: Surface, settings: Settings, tests: Sequence[TouchTest]) -> Sensitivity:
    tests = tests[:: -(-len(tests) // _MOST_POSES)]
    forces = np.array([smallest_forces(arm, surface, settings, position, *test) for position, test in tests])
    names, positions = list(arm.links), np.array([position for position, _ in tests])
    links = [
        LinkForces(names[link], *np.quantile(forces[:, surface.links == link], [0.5, 0.9]).tolist())
        for link in np.unique(surface.links)
    ]
    central = np.linalg.norm(positions - np.median(positions, axis=0), axis=1).argmin()
    return Sensitivity(positions[central], np.median(forces, axis=0), links)


def smallest_forces(
    arm: Arm, surface: Surface, settings: Settings, position: Array, covariance: Array, threshold: float
) -> Array:
    """For each face, along its normal [N]. None is under `filter.min_force`, since that is not reported."""
    channels, poses = channels_of(arm, settings), body_poses(*arm.chain, position)
    rows, precision = sensor_map(channels, poses), np.linalg.inv(covariance)
    squares = np.zeros(len(surface.bodies))
    for body, pose in enumerate(poses):
        faces = slice(*surface.starts[body : body + 2])
        points, normals = (
            surface.centres[faces] @ pose[:3, :3].T + pose[:3, 3],
            surface.normals[faces] @ pose[:3, :3].T,
        )
        wrenches, felt = (
            np.hstack([normals, np.cross(points, normals)]),
            rows * (channels.bodies <= body)[:, None],
        )
        squares[faces] = np.sum(wrenches @ (felt.T @ precision @ felt) * wrenches, axis=1)
    return np.array(np.sqrt(threshold / np.maximum(squares, 1e-12)).clip(settings.filter.min_force, UNFELT))
