"""Regions as a joystick, and as markers."""

import array
from collections.abc import Sequence
from typing import Any

import numpy as np

from contact_flow_filter.messages.markers import marker_of, text_marker
from contact_flow_filter.messages.outputs import set_vector
from contact_flow_filter.regions.definition import Region
from contact_flow_filter.regions.panel import Buttons

_COLOURS = {"button": "#56b4e9", "slider": "#b49be8", "zone": "#c8c8c8"}
_PRESSED, _EXCEEDED = "#20e060", "#ff2020"
_REPEAT = 0.01  # [s]


class JoyMessages:
    """A button and an axis for each region, then one button for any unexpected contact."""

    def __init__(self, types: Any) -> None:
        self._types, self._time = types, float("inf")
        self._down: list[bool] = []

    def due(self, header: Any, time: float, buttons: Buttons) -> Any:
        """At once if a button has changed, and else at 100 Hz, since silence means "unknown"; or None."""
        down = [*buttons.pressed.values(), bool(buttons.unexpected)]
        if down == self._down and 0 <= time - self._time < 0.99 * _REPEAT:
            return None
        self._down, self._time = down, time
        axes = [buttons.sliders.get(name, force) for name, force in buttons.forces.items()]
        return self._types.Joy(header=header, axes=array.array("f", axes), buttons=array.array("i", down))


def region_markers(types: Any, regions: Sequence[Region], buttons: Buttons) -> list[Any]:
    """Each is in its link's frame, and moves with it."""
    markers = []
    for number, region in enumerate(regions):
        pressed, link = buttons.pressed[region.name], region.link
        colour = (_EXCEEDED if region.kind == "zone" else _PRESSED) if pressed else _COLOURS[region.kind]
        start = np.array(region.point or (0.0, 0.0, 0.0))
        span = np.array(region.to) - start if region.to else np.zeros(3)
        label = text_marker(types, link, "region name", number, colour, 0.025, region.name)
        outward = start / max(float(np.linalg.norm(start)), 1e-9) if region.point else np.array([1.0, 0, 0])
        set_vector(label.pose.position, start + span / 2 + (region.radius + 0.04) * outward)
        markers.append(label)
        if region.point:
            size = (2 * region.radius,) * 3
            patch = marker_of(types, link, "region", number, types.Marker.SPHERE_LIST, colour, size)
            shares = np.linspace(0, 1, 1 + int(np.ceil(2 * np.linalg.norm(span) / region.radius)))
            patch.points = [set_vector(types.Point(), start + share * span) for share in shares]
            patch.color.a = 0.6 if pressed else 0.3
            markers.append(patch)
        if region.kind == "slider":
            size = (2.2 * region.radius,) * 3
            knob = marker_of(types, link, "region knob", number, types.Marker.SPHERE, colour, size)
            set_vector(knob.pose.position, start + buttons.sliders[region.name] * span)
            markers.append(knob)
    for marker in markers:
        marker.frame_locked = True
    return markers
