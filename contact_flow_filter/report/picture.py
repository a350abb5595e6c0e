"""One moment of a run as a PNG, drawn without a display."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from contact_flow_filter.analysis.moments import Moment
from contact_flow_filter.palette import colour_of
from contact_flow_filter.report.journal import Journal
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.robot.surface import Surface
from contact_flow_filter.values import Array

_ARROW = 0.008  # [m/N]


def draw_picture(
    journal: Journal, surface: Surface, scene: Moment, truth: Sequence[Array], path: Path
) -> None:
    """The arm from each contact's side, with the true points as rings, and the forces over time."""
    contacts = scene.contacts
    figure = Figure(figsize=(4 * max(len(contacts), 2), 6.5), layout="constrained")
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=(3, 1)).flat
    for axes, facing in zip(top.subplots(1, max(len(contacts), 1), squeeze=False)[0], contacts, strict=False):
        view = view_from(facing.normal)
        assert scene.position is not None
        _, points, light = visible(journal.arm, surface, scene.position, view)
        axes.scatter(*points.T, c=light, cmap="gray", vmin=-0.6, vmax=1.15, s=4, linewidths=0)
        colour = colour_of(facing.id)
        tip, tail = view[:2] @ facing.position, view[:2] @ (facing.position - _ARROW * facing.force)
        axes.annotate("", tip, tail, arrowprops={"color": colour, "width": 2.5, "headwidth": 9})
        nearest = min(truth, key=lambda point: float(np.linalg.norm(point - facing.position)))
        axes.scatter(*view[:2] @ nearest, s=130, facecolors="none", edgecolors="black", label="true point")
        axes.scatter(*tip, s=20, color=colour, label="estimate")
        axes.update_datalim([tail])
        axes.set_title(f"{facing.link}, {np.linalg.norm(facing.force):.1f} N", color=colour, parse_math=False)
        axes.set(aspect="equal")
        axes.set_axis_off()
        axes.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2)

    axes = bottom.subplots()
    for number, curve in journal.forces.items():
        axes.plot(*np.array(curve.points()).T, color=colour_of(number))
    axes.axvline(scene.time, color="black", linewidth=0.8)
    axes.set(xlabel="Time [s]", ylabel="Force [N]", ylim=(0, None))
    figure.savefig(path, dpi=110, format="png")


def view_from(normal: Array) -> Array:
    """Rows: right, up and toward the viewer, who stands a little to the side of the normal."""
    azimuth, elevation = np.arctan2(normal[1], normal[0]) + 0.8, 0.5 * np.arcsin(np.clip(normal[2], 0, 1))
    toward = np.array(
        [np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)]
    )
    right = np.array([-np.sin(azimuth), np.cos(azimuth), 0.0])
    return np.array([right, np.cross(toward, right), toward])


def visible(arm: Arm, surface: Surface, position: Array, view: Array) -> tuple[Array, Array, Array]:
    """The faces that look toward the viewer, the farthest first; where each is seen, and how brightly."""
    poses = (view @ body_poses(*arm.chain, position)[:, :3])[surface.bodies]
    points = np.einsum("fab,fb->fa", poses[..., :3], surface.centres) + poses[..., 3]
    normals = np.einsum("fab,fb->fa", poses[..., :3], surface.normals)
    order = np.argsort(points[:, 2])
    order = order[normals[order, 2] > 0]
    return order, points[order, :2], normals[order] @ [-0.3, 0.4, 0.87]
