import csv
import io

import numpy as np
import pytest

from contact_flow_filter import Contact
from contact_flow_filter.analysis.moments import Moment
from contact_flow_filter.messages import outputs
from contact_flow_filter.messages.markers import contact_markers
from contact_flow_filter.recording.stand_ins import TYPES
from contact_flow_filter.recording.table import SampleTable, TouchTable
from contact_flow_filter.robot.mount import contacts_in_root

X, Y, Z = np.eye(3)
PUSH = Contact(4, "link_5", X, -10 * Z, Z, np.eye(3), 0.5, X)
GRASP = PUSH._replace(kind="grasp", moment=np.array([0.5, -1.0, 1.5]))


def xyz(vector):
    return np.array([vector.x, vector.y, vector.z])


def test_the_messages_carry_the_moment_and_a_push_that_follows_has_none():
    message = outputs.ContactsMessage(TYPES, "root")
    for contact in (GRASP, PUSH):
        assert xyz(message.fill(0, 0, [contact]).wrench[0].torque) == pytest.approx(contact.moment)
    cloud = outputs.details(TYPES, message.header, [PUSH, GRASP])
    assert [field.name for field in cloud.fields][-6:] == ["probability", "id", "kind", "tx", "ty", "tz"]
    rows = cloud.data.view(outputs.DETAILS)[["id", "kind", "tx", "ty", "tz"]].tolist()
    assert rows == [(4, 0, 0.0, 0.0, 0.0), (4, 1, 0.5, -1.0, 1.5)]


@pytest.mark.parametrize("kind", [SampleTable, TouchTable])
def test_the_tables_have_the_kind_and_the_moment(kind):
    table = kind(file := io.StringIO())
    table.add(Moment(0, 0.0, [GRASP]))
    table.finish()
    (row,) = csv.DictReader(file.getvalue().splitlines())
    assert [row[key] for key in ("kind", "tx", "ty", "tz")] == ["grasp", "0.500", "-1.000", "1.500"]


@pytest.mark.parametrize("force", [PUSH.force, np.zeros(3)])
def test_a_marker_curls_the_way_that_the_moment_turns(force):
    shown = {m.ns: m for m in contact_markers(TYPES, "root", [GRASP._replace(force=force)]).markers}
    arc = np.array([xyz(point) for point in shown["moment"].points + shown["turn"].points[1:]]) - X
    assert arc @ GRASP.moment == pytest.approx(0.0, abs=1e-9)
    assert np.all(np.cross(arc[:-1], arc[1:]) @ GRASP.moment > 0)
    assert np.isfinite([xyz(point) for point in shown["force"].points]).all()
    assert shown["label"].text.endswith("1.9 Nm")
    assert "moment" not in {marker.ns for marker in contact_markers(TYPES, "root", [PUSH]).markers}


def test_a_mount_turns_the_moment_with_the_arm():
    pose = np.eye(4)
    pose[:3] = np.column_stack([Y, -X, Z, Z])
    assert contacts_in_root(pose, [GRASP])[0].moment == pytest.approx([1.0, 0.5, 1.5])
