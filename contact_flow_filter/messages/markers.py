"""What RViz shows: each contact's point, force, moment and label, or a sign that the estimator is blind."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from contact_flow_filter.messages.outputs import set_vector
from contact_flow_filter.palette import colour_of
from contact_flow_filter.values import Contact, Fault

_ASIDE = 0.17  # [m]
_CLEAR = 0.09  # [m] from a grasp's point, which is inside its link, to what is drawn of it
_SPACE = 0.4  # of a letter's height. RViz 2 takes a space's width from scale.x, and draws 0 as 1 m.
_LIFETIME = 2  # [s] a dead node must not leave a contact on the screen


def contact_markers(types: Any, frame: str, contacts: Sequence[Contact]) -> Any:
    markers = [_cleared(types, frame)]
    for contact in contacts:
        size, colour = float(np.linalg.norm(contact.force)), colour_of(contact.id)
        # The length grows with the root of the force, so that both 2 N and 100 N fit on the screen.
        direction, length = contact.force / size if size else -contact.normal, 0.04 + 0.04 * size**0.5
        short = _CLEAR if contact.kind == "grasp" else 0.01
        tip, tail = contact.position - short * direction, contact.position - (short + length) * direction
        point = marker_of(
            types, frame, "point", contact.id, types.Marker.SPHERE, colour, (0.025, 0.025, 0.025)
        )
        set_vector(point.pose.position, contact.position)
        arrow = marker_of(types, frame, "force", contact.id, types.Marker.ARROW, colour, (0.015, 0.038, 0.05))
        arrow.points = [set_vector(types.Point(), end) for end in (tail, tip)]
        # An arrow may point at the viewer, so its label stands aside, on a line from its tail.
        aside = np.array([-direction[1], direction[0], 0.0])
        aside *= math.copysign(1.0, aside @ tail)
        foot = tail + _ASIDE * aside + [0.0, 0.0, _ASIDE]
        line = marker_of(types, frame, "line", contact.id, types.Marker.LINE_LIST, colour, (0.003, 0.0, 0.0))
        line.points = [set_vector(types.Point(), end) for end in (tail, foot)]
        label = text_marker(types, frame, "label", contact.id, colour, 0.05, f"{contact.link}\n{size:.1f} N")
        set_vector(label.pose.position, foot + np.array([0.0, 0.0, 0.06]))
        markers += [point, arrow, line, label]
        if twist := float(np.linalg.norm(contact.moment)):
            label.text += f", {twist:.1f} Nm"  # RViz's font has only ASCII
            markers += _curled_arrow(types, frame, contact, twist)
    return types.MarkerArray(markers=markers)


def _curled_arrow(types: Any, frame: str, contact: Contact, twist: float) -> list[Any]:
    """Round the moment's axis, the way that it turns. A greater moment goes further round."""
    axis, colour = contact.moment / twist, colour_of(contact.id)
    first = np.cross(axis, np.eye(3)[abs(axis).argmin()])
    first *= _CLEAR / np.linalg.norm(first)
    angles = np.linspace(0.0, 5.5 * twist / (twist + 0.7), 24)[:, None]
    arc = contact.position + np.cos(angles) * first + np.sin(angles) * np.cross(axis, first)
    curl = marker_of(types, frame, "moment", contact.id, types.Marker.LINE_STRIP, colour, (0.01, 0.0, 0.0))
    curl.points = [set_vector(types.Point(), point) for point in arc]
    head = marker_of(types, frame, "turn", contact.id, types.Marker.ARROW, colour, (0.01, 0.03, 0.035))
    ahead = arc[-1] + 0.04 / _CLEAR * np.cross(axis, arc[-1] - contact.position)
    head.points = [set_vector(types.Point(), end) for end in (arc[-1], ahead)]
    return [curl, head]


def blind_markers(types: Any, frame: str, fault: Fault) -> Any:
    colour = "#d9a400" if fault.passing else "#ff2020"
    disc = marker_of(types, frame, "blind", 0, types.Marker.CYLINDER, colour, (0.6, 0.6, 0.005))
    sign = text_marker(types, frame, "blind", 1, colour, 0.15, "BLIND")
    reason = text_marker(types, frame, "blind", 2, colour, 0.05, textwrap.fill(fault.message, 44))
    sign.pose.position.z, reason.pose.position.z = 1.48, 1.38 - 0.03 * len(reason.text.splitlines())
    return types.MarkerArray(markers=[_cleared(types, frame), disc, sign, reason])


def text_marker(
    types: Any, frame: str, group: str, number: int, colour: str, height: float, text: str
) -> Any:
    """Lighter than its colour, to be read on a dark ground."""
    scale = _SPACE * height, 0.0, height
    marker = marker_of(types, frame, group, number, types.Marker.TEXT_VIEW_FACING, colour, scale)
    tint, marker.text = marker.color, text
    tint.r, tint.g, tint.b = (0.35 + 0.65 * value for value in (tint.r, tint.g, tint.b))
    return marker


def _cleared(types: Any, frame: str) -> Any:
    marker = types.Marker(action=types.Marker.DELETEALL)
    marker.header.frame_id = frame
    return marker


def marker_of(
    types: Any, frame: str, group: str, number: int, kind: int, colour: str, scale: tuple[float, ...]
) -> Any:
    """Its stamp is zero, so RViz draws it whatever clock the driver is on."""
    red, green, blue = (value / 255 for value in bytes.fromhex(colour[1:]))
    marker = types.Marker(
        ns=group,
        id=number,
        type=kind,
        lifetime=types.Duration(sec=_LIFETIME),
        color=types.ColorRGBA(r=red, g=green, b=blue, a=1.0),
    )
    marker.header.frame_id = frame
    marker.scale.x, marker.scale.y, marker.scale.z = scale
    return marker
