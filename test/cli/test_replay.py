import csv
from dataclasses import replace

import numpy as np
import pytest
from support import command, edited_urdf, samples_of

from contact_flow_filter import reference_urdf


def replay(bag, out, *more, urdf=None):
    return command("replay", bag, "--urdf", urdf or reference_urdf(), "--csv", out, *more)


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def on_joint_states(change):
    return lambda messages: ((stream, change(m) if stream == "joint_states" else m) for stream, m in messages)


@pytest.fixture(scope="module")
def table(bag, tmp_path_factory):
    path = tmp_path_factory.mktemp("replay") / "out.csv"
    done = replay(bag, path)
    assert done.returncode == 0
    assert "warning" not in done.stderr
    return path


def test_the_csv_has_the_contacts(table):
    rows, truth = rows_of(table), samples_of(trials=1)[2600].contacts
    assert ",".join(rows[0]).startswith("stamp,id,link,x,y,z,fx,fy,fz,probability,kind,tx,ty,tz,")
    assert rows[0]["fault"] == "zeroing"
    assert list(rows[0].values())[:3] == ["1000.000000000", "-1", ""]
    found = [row for row in rows if row["stamp"] == "1002.600000000"]
    assert [(row["id"], row["link"]) for row in found] == [(str(c.id), c.link) for c in truth]
    for row, contact in zip(found, truth, strict=True):
        np.testing.assert_allclose([float(row[key]) for key in "xyz"], contact.position, atol=0.025)
        np.testing.assert_allclose([float(row[f"f{key}"]) for key in "xyz"], contact.force, atol=4)


def test_sqlite_by_its_file_with_shuffled_and_extra_joints_gives_the_same(make_bag, table, tmp_path):
    order = [6, 2, 7, 0, 1, 5, 3, 4]

    def shuffle(message):
        fields = {
            name: np.append(getattr(message, name), np.nan)[order]
            for name in ("position", "velocity", "effort")
        }
        return replace(message, name=[[*message.name, "finger"][i] for i in order], **fields)

    def with_a_gripper(messages):
        for stream, message in on_joint_states(shuffle)(messages):
            yield stream, message
            if stream == "joint_states" and message.header.stamp.nanosec % 10**8 == 0:
                yield "joint_states", replace(message, name=["knuckle"])

    (file,) = make_bag(samples_of(trials=1), "sqlite3", with_a_gripper).glob("*.db3")
    replay(file, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == table.read_bytes()


def test_the_future_changes_nothing(bag, table, tmp_path):
    replay(bag, tmp_path / "out.csv", "--end", "2.5")
    rows = rows_of(tmp_path / "out.csv")
    assert rows[-1]["stamp"] == "1002.499000000"
    assert rows == rows_of(table)[: len(rows)]


def test_a_link_s_name_stays_text(bag, tmp_path):
    replay(bag, tmp_path / "out.csv", urdf=edited_urdf(tmp_path, lambda text: text.replace('"link_', '"=1,')))
    assert {row["link"][:4] for row in rows_of(tmp_path / "out.csv")} == {"", "'=1,"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--joint-topic", "/other"], "/joint_states"),
        (["--wrench-topic", "/other"], "use_base_wrench:=false"),
        (["--start", "100"], "3.6 s long"),
        (["-p", "sede:=1"], "seed"),
        (["--params", "nowhere.yaml"], "nowhere.yaml"),
        (["--urdf", "nowhere.urdf"], "nowhere.urdf"),
        (["-p", "calibration:=nowhere.yaml"], "nowhere.yaml"),
        (["--report", reference_urdf()], "overwrite"),
    ],
)
def test_bad_input_is_named_and_nothing_is_lost(bag, tmp_path, arguments, message):
    (tmp_path / "out.csv").write_text("precious")
    done = replay(bag, tmp_path / "out.csv", *arguments)
    assert done.returncode == 2
    assert message in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: replace(m, name=[*m.name[:6], "other"]), "lack joint_7"),
        (lambda m: replace(m, effort=np.zeros(0)), "franka/joint_states"),
    ],
)
def test_useless_joint_states_are_named(make_bag, tmp_path, change, message):
    done = replay(make_bag(samples_of(trials=1)[:100], edit=on_joint_states(change)), tmp_path / "out.csv")
    assert done.returncode == 2
    assert message in done.stderr


def test_a_stretch_without_effort_is_blind_and_warned_of(make_bag, tmp_path):
    samples = [
        s._replace(effort=s.effort * np.nan) if 1 <= s.time < 1.1 else s for s in samples_of(trials=1)[:1500]
    ]
    done = replay(make_bag(samples), tmp_path / "out.csv")
    assert done.returncode == 0
    assert "effort of joint_1" in done.stderr
    assert {row["id"] for row in rows_of(tmp_path / "out.csv") if row["stamp"].startswith("1001.05")} == {
        "-1"
    }


def test_the_demo_needs_no_ros_and_no_display(tmp_path, monkeypatch):
    (tmp_path / "rclpy.py").write_text("raise ImportError")
    monkeypatch.delenv("DISPLAY", raising=False)
    done = command("demo", cwd=tmp_path)
    assert {path.suffix for path in tmp_path.iterdir() if path.is_file()} == {".py", ".png", ".html"}
    errors = [float(line.split()[-4]) for line in done.stdout.splitlines() if line.endswith(" N")]
    assert len(errors) == 9
    assert np.median(errors) < 0.4  # on a worn arm, in its first trials
    assert (tmp_path / "contact-flow-filter-demo.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "contact-flow-filter-demo.html").stat().st_size > 10**6
