"""The arm, coloured by the smallest push that is felt."""

from pathlib import Path

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from contact_flow_filter.analysis.sensitivity import UNFELT, Sensitivity
from contact_flow_filter.report.picture import view_from, visible
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.surface import Surface


def draw_sensitivity(arm: Arm, surface: Surface, sensitivity: Sensitivity, path: Path) -> None:
    figure, scale = (
        Figure(figsize=(11, 4.5), layout="constrained"),
        ScalarMappable(LogNorm(1, UNFELT), "viridis_r"),
    )
    panels = figure.subplots(1, 3, sharex=True, sharey=True)
    for axes, azimuth in zip(panels, np.radians([0, 120, 240]), strict=True):
        view = view_from(np.array([np.cos(azimuth), np.sin(azimuth), 0.4]))
        faces, points, light = visible(arm, surface, sensitivity.position, view)
        colours = (
            np.array(scale.to_rgba(sensitivity.faces[faces]))[:, :3]
            * (0.8 + 0.2 * light.clip(-1, 1))[:, None]
        )
        points[:, 0] -= (points[:, 0].min() + points[:, 0].max()) / 2
        axes.scatter(*points.T, c=colours, s=6, linewidths=0)
        axes.set(aspect="equal")
        axes.set_axis_off()
    ticks = [1, 2, 5, 10, 20, 50, UNFELT]
    bar = figure.colorbar(scale, ax=panels, label="Force [N]", extend="max", shrink=0.8)
    bar.set_ticks(ticks, labels=[f"{tick:g}" for tick in ticks])
    figure.suptitle(f"{arm.name}: the smallest sudden push into the skin that is felt", parse_math=False)
    figure.savefig(path, dpi=110, format="png")
