import csv
import shutil

import numpy as np
import pinocchio as pin
import pytest
from rosbags.rosbag2 import Reader
from support import changed, samples_of

from contact_flow_filter import ContactFlowError, reference_urdf
from contact_flow_filter.messages.outputs import DETAILS
from contact_flow_filter.recording.stand_ins import STORE
from contact_flow_filter.robot.channels import channels_of, contact_residual
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.settings import Settings

AT = "1002.600000000"


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def numbers(row, *names):
    return np.array([float(row[name]) for name in names])


@pytest.fixture(scope="module")
def out(invoke, bag, tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    names = {
        "--csv": "samples.csv",
        "--touches": "touches.csv",
        "--torques": "torques.csv",
        "--mcap": "out.mcap",
    }
    invoke(
        "replay", bag, "--urdf", reference_urdf(), *(f"{key}={folder / name}" for key, name in names.items())
    )
    return folder


def test_touches_has_a_row_for_each_push_with_its_point_in_the_link(out):
    model, samples = pin.buildModelFromUrdf(str(reference_urdf())), samples_of(trials=1)
    data = model.createData()
    pin.framesForwardKinematics(model, data, samples[2600].position)
    for row, true in zip(rows_of(out / "touches.csv"), samples[2600].contacts, strict=True):
        times = [s.time for s in samples for c in s.contacts if c.id == true.id]
        own = [r for r in rows_of(out / "samples.csv") if (r["id"], r["link"]) == (row["id"], row["link"])]
        sizes = [np.linalg.norm(numbers(r, "fx", "fy", "fz")) for r in own]
        assert row["link"] == true.link
        np.testing.assert_allclose(numbers(row, "start", "duration"), [times[0], np.ptp(times)], atol=0.06)
        assert float(row["stamp"]) == pytest.approx(1000 + float(row["start"]))
        assert float(row["force"]) == pytest.approx(np.median(sizes), rel=0.03)
        in_link = data.oMf[model.getFrameId(true.link)].actInv(true.position)
        np.testing.assert_allclose(numbers(row, "link_x", "link_y", "link_z"), in_link, atol=0.02)


def test_the_external_torques_are_those_of_the_pushes(out, arm):
    rows, sample = rows_of(out / "torques.csv"), samples_of(trials=1)[2590]  # they lag by 10 ms
    channels, poses = channels_of(arm, Settings()), body_poses(*arm.chain, sample.position)
    true = sum(
        contact_residual(channels, poses, arm.links[c.link][0], c.position, c.force) for c in sample.contacts
    )
    (row,) = [row for row in rows if row["stamp"] == AT]
    found = numbers(row, *(f"base_{kind}{axis}" for kind in "ft" for axis in "xyz"), *arm.joint_names)
    np.testing.assert_allclose(found, true, atol=0.8)
    assert set(rows[0].values()) == {"1000.000000000", "", "zeroing"}


def test_the_mcap_has_the_nodes_topics_and_is_silent_while_blind(out):
    topics = {}
    with Reader(out / "out.mcap") as reader:
        for connection, time, data in reader.messages():
            topics.setdefault(connection.topic, {})[time] = STORE.deserialize_cdr(data, connection.msgtype)
    rows, at = rows_of(out / "samples.csv"), 1002_600_000_000
    blind = {int(row["stamp"].replace(".", "")) for row in rows if row["fault"]}
    assert set(topics["/contacts"]) == {10**12 + 10**6 * tick for tick in range(3600)} - blind
    assert at in topics["/external_torque"].keys() & topics["/external_wrench"].keys()
    message, details = topics["/contacts"][at], topics["/contacts/details"][at].data.view(DETAILS)
    found = [row for row in rows if row["stamp"] == AT]
    assert message.joint_names == [row["link"] for row in found]
    assert details["id"].tolist() == [0, 1]
    assert [w.force.z for w in message.wrench] == pytest.approx([float(row["fz"]) for row in found], abs=1e-3)
    first, *_, last = (report.status[0] for report in topics["/diagnostics"].values())
    assert (first.level, first.values[0].value, last.message) == (1, "zeroing", "OK")
    assert {"force", "blind"} <= {
        m.ns for array in topics["/contacts/markers"].values() for m in array.markers
    }

    (description,) = topics["/robot_description"].values()
    model = pin.buildModelFromXML(description.data)
    data, (time, frames) = model.createData(), topics["/tf"].popitem()
    pin.framesForwardKinematics(model, data, topics["/external_torque"][time].position.copy())
    for frame in frames.transforms:
        t, r = frame.transform.translation, frame.transform.rotation
        pose = pin.XYZQUATToSE3([t.x, t.y, t.z, r.x, r.y, r.z, r.w])
        assert pose.isApprox(data.oMf[model.getFrameId(frame.child_frame_id)], 1e-6)


def test_the_mcap_replaces_an_earlier_result_but_never_a_recording(invoke, bag, out, tmp_path):
    (recorded,) = bag.glob("*.mcap")
    for name in ("run_0.mcap", "other.mcap"):
        shutil.copy(recorded, tmp_path / name)
    (tmp_path / "link.mcap").symlink_to(bag / "new.mcap")
    line = "replay", tmp_path / "run_0.mcap", "--urdf", reference_urdf(), "--end", "0.3", "--mcap"
    for name in (
        "run_0.mcap",
        "run_1.mcap",
        "other.mcap",
        "link.mcap",
        "metadata.yaml",
        "a.db3",
        bag / "b.mcap",
    ):
        with pytest.raises(ContactFlowError, match=r"overwrite|bag"):
            invoke(*line, tmp_path / name)
    assert {path.read_bytes() for path in tmp_path.glob("[ro]*")} == {recorded.read_bytes()}
    assert len(list(bag.iterdir())) == 2
    shutil.copy(out / "out.mcap", tmp_path)
    invoke(*line, tmp_path / "out.mcap")
    assert (tmp_path / "out.mcap").stat().st_size < (out / "out.mcap").stat().st_size / 5


def test_a_gap_and_a_driver_that_dies_are_blindness(invoke, make_bag, tmp_path, caplog):
    def without_some_joints(messages):
        for stream, message in messages:
            time = message.header.stamp.sec - 1000 + 1e-9 * message.header.stamp.nanosec
            if not (stream == "joint_states" and (0.6005 < time < 1.1 or time > 1.6005)):
                yield stream, message

    bag = make_bag(samples_of(trials=1), edit=without_some_joints)
    invoke("replay", bag, "--urdf", reference_urdf(), "--csv", tmp_path / "out.csv")
    stamps = [
        float(row["stamp"]) for row in rows_of(tmp_path / "out.csv") if row["fault"] == "no_joint_states"
    ]
    assert stamps == pytest.approx([1000.601, 1001.601, 1003.599], abs=0.002)
    assert "Blind for 2.49" in caplog.text


def test_input_that_is_repaired_is_told_of(invoke, make_bag, tmp_path, caplog):
    bag = make_bag(changed(samples_of(trials=1)[:1700], "velocity", lambda sample: sample.position))
    invoke("replay", bag, "--urdf", reference_urdf(), "--report", tmp_path / "report.html")
    for text in (caplog.text, (tmp_path / "report.html").read_text()):
        assert text.count("velocities do not fit the positions") == 1
