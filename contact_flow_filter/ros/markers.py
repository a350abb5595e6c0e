"""What RViz shows: each contact's point, force and label, or a sign that the estimator is blind."""

import textwrap
from collections.abc import Sequence

import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Point
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from contact_flow_filter.palette import colour_of
from contact_flow_filter.ros.outputs import set_vector
from contact_flow_filter.values import Contact, Fault

_LIFETIME = Duration(sec=2)  # a dead node must not leave a contact on the screen


def contact_markers(frame: str, contacts: Sequence[Contact]) -> MarkerArray:
    markers = [_cleared(frame)]
    for contact in contacts:
        size, colour = float(np.linalg.norm(contact.force)), colour_of(contact.id)
        # The length grows with the root of the force, so that both 2 N and 100 N fit on the screen.
        direction, length = contact.force / size, 0.04 + 0.04 * size**0.5
        point = _marker(frame, "point", contact.id, Marker.SPHERE, colour, (0.02, 0.02, 0.02))
        set_vector(point.pose.position, contact.position)
        arrow = _marker(frame, "force", contact.id, Marker.ARROW, colour, (0.011, 0.028, 0.04))
        arrow.points = [set_vector(Point(), contact.position - back * direction) for back in (length, 0.008)]
        label = _marker(frame, "label", contact.id, Marker.TEXT_VIEW_FACING, colour, (0.0, 0.0, 0.045))
        set_vector(label.pose.position, contact.position - (length + 0.06) * direction + [0.0, 0.0, 0.05])
        label.text = f"{contact.link}\n{size:.1f} N"
        markers += [point, arrow, label]
    return MarkerArray(markers=markers)


def blind_markers(frame: str, fault: Fault) -> MarkerArray:
    colour = "#d9a400" if fault.passing else "#e02020"
    ring = _marker(frame, "blind", 0, Marker.CYLINDER, colour, (0.6, 0.6, 0.005))
    ring.color.a = 0.6
    sign = _marker(frame, "blind", 1, Marker.TEXT_VIEW_FACING, colour, (0.0, 0.0, 0.055))
    sign.pose.position.z = 1.45
    sign.text = "BLIND\n" + textwrap.fill(fault.message, 48)
    return MarkerArray(markers=[_cleared(frame), ring, sign])


def _cleared(frame: str) -> Marker:
    marker = Marker(action=Marker.DELETEALL)
    marker.header.frame_id = frame
    return marker


def _marker(frame: str, group: str, number: int, kind: int, colour: str, scale: tuple[float, ...]) -> Marker:
    """Its stamp is zero, so RViz draws it whatever clock the driver is on."""
    red, green, blue = (value / 255 for value in bytes.fromhex(colour[1:]))
    marker = Marker(
        ns=group, id=number, type=kind, lifetime=_LIFETIME, color=ColorRGBA(r=red, g=green, b=blue, a=1.0)
    )
    marker.header.frame_id = frame
    marker.scale.x, marker.scale.y, marker.scale.z = scale
    return marker
