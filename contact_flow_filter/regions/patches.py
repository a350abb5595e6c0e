"""Where regions lie on an arm."""

from collections.abc import Sequence

import numpy as np

from contact_flow_filter.errors import SettingsError
from contact_flow_filter.regions.definition import Region
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.fingers import Shifts
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.values import Array, Contact

_AIMED = 100.0  # how much likelier a push is on the middle of a button than on any other place
_AIM = 0.3  # standard deviation of a press about the middle, in radii
_SURE = 2 / 3  # posterior probability that a key needs


class Patches:
    """Arrays have a row for each region, in its body's frame with the fingers at zero."""

    def __init__(self, arm: Arm, surface: Surface, regions: Sequence[Region]) -> None:
        self._arm, self._regions = arm, regions
        self.bodies = np.zeros(len(regions), int)
        self.starts, self.spans, self.normals = np.zeros((3, len(regions), 3))
        for i, region in enumerate(regions):
            if region.link not in arm.links:
                raise SettingsError(
                    f"The region '{region.name}' is on '{region.link}', which is no link of the arm. "
                    f"Its links are: {', '.join(arm.links)}."
                )
            self.bodies[i], pose = arm.links[region.link]
            if region.point:
                ends = np.array([region.point, region.to or region.point]) @ pose[:3, :3].T + pose[:3, 3]
                self.starts[i], self.spans[i] = ends[0], ends[1] - ends[0]
                self.normals[i] = sum(_normal_near(surface, self.bodies[i], end, region) for end in ends)
        self._squares = np.maximum((self.spans**2).sum(axis=1), 1e-12)
        self._radii = np.array([region.radius for region in regions])
        self._keyed = np.array([region.kind != "zone" for region in regions], bool)

    def poses(self, position: Array, mount: Array | None, fingers: Shifts) -> Array:
        """Of each region's frame in the root link."""
        poses: Array = body_poses(*self._arm.chain, position)[self.bodies]
        for i, region in enumerate(self._regions if fingers else ()):
            if region.link in fingers:
                poses[i] = poses[i] @ fingers[region.link]
        return poses if mount is None else mount @ poses

    def locate(self, points: Array, poses: Array) -> tuple[Array, Array]:
        """Each point's distance from each region in radii, and how far along it lies; (points, regions).

        `points` and the regions' `poses` are in the root link.
        """
        offsets = np.einsum("rab,pra->prb", poses[:, :3, :3], points[:, None] - poses[:, :3, 3]) - self.starts
        along = ((offsets * self.spans).sum(axis=2) / self._squares).clip(0, 1)
        return np.linalg.norm(offsets - along[..., None] * self.spans, axis=2) / self._radii, along

    def zones_of(self, contact: Contact, distances: Array) -> list[int]:
        """A zone excuses a contact, so it takes only one that is reported within it, on its own body."""
        body = self._arm.links[contact.link][0]
        return [
            i
            for i, zone in enumerate(self._regions)
            if zone.kind == "zone"
            and (self.bodies[i] == body and distances[i] <= 1 if zone.point else contact.link == zone.link)
        ]

    def key_of(self, force: Array, samples: Array, poses: Array) -> int | None:
        """The button or slider that is likely pushed, given `samples` of the belief about where.

        The belief takes every place to be as likely, but people aim at the middle of a button. Weighing the
        samples by that gives the posterior. Where it favours no key clearly, none is better than a wrong one.
        """
        inward = np.einsum("rab,rb,a->r", poses[:, :3, :3], self.normals, force) < 0
        distances = np.where(inward & self._keyed, self.locate(samples, poses)[0], np.inf)
        keys, nearest = distances.argmin(axis=1), distances.min(axis=1)
        weights = 1 + _AIMED * np.exp(-0.5 * (nearest / _AIM) ** 2)
        shares = np.bincount(keys, weights * (nearest <= 1), minlength=1) / max(weights.sum(), 1.0)
        return int(shares.argmax()) if shares.max() > _SURE else None


def _normal_near(surface: Surface, body: int, point: Array, region: Region) -> Array:
    faces = slice(*surface.starts[body : body + 2])
    distances = np.linalg.norm(surface.centres[faces] - point, axis=1)
    if not len(distances):
        raise SettingsError(f"The region '{region.name}' is on '{region.link}', where no touch can be felt.")
    if distances.min() > region.radius:
        raise SettingsError(
            f"The region '{region.name}' is {distances.min():.3g} m from the skin of '{region.link}', "
            "which is "
            "more than its radius. Give its points in metres, in that link's frame, or use 'mark'."
        )
    return np.array(surface.pads[faces][distances.argmin(), :3])
