"""Each way to describe the reference arm gives the contacts of the clean description."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from descriptions import (
    CLEAN,
    JOINTS,
    PLACE,
    TWO_ARMS,
    WORK_CELL,
    adding,
    assert_like_clean,
    clean_results,
    clean_samples,
    joint,
    link,
    read,
    second_arm,
)
from support import estimator_with, run, samples_of

from contact_flow_filter import Fault, Settings, reference_urdf
from contact_flow_filter.errors import RobotError
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.chains import choose_chain, undecided_joints
from contact_flow_filter.robot.shapes import shapes_of
from contact_flow_filter.robot.skin import skin_of
from contact_flow_filter.robot.tree import Tree
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.simulation.installation import ROUGH

XACRO = 'xmlns:xacro="http://www.ros.org/wiki/xacro"'
HULLS = [
    link(f"hull_{i}", "0.25 0.25 0.4", shape="collision") + joint(f"link_{i}", f"hull_{i}") for i in range(8)
]
TABLE = link("table", "2 1 0.8", "0 0 -0.4", 60) + joint("link_0", "table")
SAME_ARM = {
    "undeclared prefixes": CLEAN.replace("<limit ", '<drake:gear value="1"/><limit drake:acceleration="8" '),
    "a default namespace": CLEAN.replace("<robot ", '<robot xmlns="http://www.ros.org" '),
    "substitutions for gazebo": adding('<gazebo><plugin name="${a}">$(find b) & c</plugin></gazebo>'),
    "comments that XML forbids": "<!-- ---- é ---- -->\n" + CLEAN.replace("<robot ", f"<robot {XACRO} "),
    "hulls and furniture on the base": adding(
        *HULLS, TABLE, link("wall", "6 0.1 3", "0 2 1.5"), joint("link_0", "wall")
    ),
    "a wall": adding(
        link("world"), joint("world", "link_0"), link("wall", "6 0.1 3"), joint("world", "wall")
    ),
    "a second arm": TWO_ARMS,
    "a second arm on the first one's base": adding(second_arm("link_0", "0 0.3 0")),
}


@pytest.fixture(scope="module")
def samples():
    return clean_samples()


@pytest.fixture(scope="module")
def clean():
    assert clean_results()[-1]
    return clean_results()


def assert_same(results, clean):
    for found, expected in zip(results, clean, strict=True):
        if isinstance(expected, Fault):
            assert found == expected
            continue
        assert [c.link for c in found] == [c.link for c in expected]
        assert all(
            np.allclose(a.position, b.position, atol=1e-6) for a, b in zip(found, expected, strict=True)
        )


@pytest.mark.parametrize("kind", SAME_ARM)
def test_a_description_gives_the_contacts_of_the_clean_one(kind, samples, clean):
    estimator = estimator_with(read(SAME_ARM[kind]), joints=JOINTS if "second" in kind else ())
    assert estimator.arm.model.inertias[1].mass == pytest.approx(7.050378)
    assert_same(run(samples, estimator), clean)


def test_a_xacro_file_gives_the_contacts_of_the_clean_one(tmp_path, samples, clean):
    package = tmp_path / "my_arm"
    shutil.copytree(reference_urdf().parents[1] / "meshes", package / "meshes")
    parts = CLEAN[CLEAN.index("<link ") : CLEAN.index("</robot>")].replace("0.1475", "${rise / 2}")
    parts = parts.replace("package://contact_flow_filter", "file://$(find my_arm)")
    (package / "parts.xacro").write_text(
        f'<robot {XACRO}><xacro:macro name="arm" params="rise">{parts}</xacro:macro></robot>'
    )
    (package / "arm.urdf.xacro").write_text(
        f'<robot name="arm" {XACRO}><xacro:arg name="rise" default="0.295"/>'
        '<xacro:include filename="$(find my_arm)/parts.xacro"/><xacro:arm rise="$(arg rise)"/></robot>'
    )
    assert Urdf.from_file(package / "arm.urdf.xacro").includes == (package / "parts.xacro",)
    assert_same(run(samples, estimator_with(package / "arm.urdf.xacro")), clean)
    with pytest.raises(RobotError, match="xacro macros"):
        read((package / "arm.urdf.xacro").read_text())


@pytest.mark.parametrize(
    "calibration", ["", Path(__file__).parents[1] / "cli" / "calibration-version-1.yaml"]
)
def test_in_a_work_cell_the_sensor_is_under_the_base(samples, calibration):
    def moved(contact):
        return contact._replace(position=PLACE[:3, :3] @ contact.position + PLACE[:3, 3])

    if calibration:  # of the arm with wrong masses
        samples = samples_of(trials=1, installation=ROUGH)[:2600]
    samples = [sample._replace(contacts=list(map(moved, sample.contacts))) for sample in samples]
    estimator = estimator_with(read(WORK_CELL), calibration=str(calibration))
    assert (estimator.arm.root_link, estimator.arm.base_link) == ("world", "link_0")
    assert_like_clean(samples, run(samples, estimator), 0.5 if calibration else 0.1)


def test_a_sensor_pose_that_is_given_is_in_the_root_link():
    given = Settings.from_parameters({"wrench_sensor.xyz": [0, 0, 0]})
    sensor = Arm(read(WORK_CELL)).with_sensor_pose(given).wrench_sensor
    assert (sensor.xyz, sensor.rpy) == ((0, 0, 0), pytest.approx((0, 0, 2)))


def test_fittings_and_tools_are_skin_but_hulls_and_pedestals_are_not():
    parts = {
        "cover": ("link_0", "0.1 0.1 0.1", "-0.15 0 0.06", 0.5, "visual"),
        "tool": ("flange", "0.03 0.03 0.2", "0 0 0.1", 0, "collision"),
        "pedestal": ("link_0", "0.3 0.3 0.3", "0 0 -0.15", 0, "visual"),
        "bubble": ("link_4", "0.2 0.2 0.04", "0 0 0", 0.001, "collision"),
    }
    text = adding(*(link(name, *rest) + joint(parent, name) for name, (parent, *rest) in parts.items()))
    arm = Arm(read(text))
    assert {shape.link for shape, _ in skin_of(arm, shapes_of(arm))} & parts.keys() == {"cover", "tool"}
    assert arm.model.inertias[1].mass == pytest.approx(7.550378)


def chain(text, published=()):
    return tuple(joint.name for joint in choose_chain(Tree(read(text)), published=published))


def test_the_arm_is_the_chain_whose_joints_are_published():
    others = tuple(f"other_{name}" for name in JOINTS)
    assert (chain(TWO_ARMS, JOINTS), chain(TWO_ARMS, others)) == (JOINTS, others)
    for published in ((), JOINTS + others):
        with pytest.raises(RobotError, match=r"\[joint_1, .*joint_7\]; \[other_joint_1, .*'joints'"):
            chain(TWO_ARMS, published)


@pytest.mark.parametrize("missing", [0, 3, 6])
def test_an_arms_own_joint_stays_in_the_chain_when_it_is_not_published(missing):
    assert chain(TWO_ARMS, set(JOINTS) - {JOINTS[missing]}) == JOINTS


@pytest.mark.parametrize(
    "parts",
    [
        [link("floor"), joint("floor", "link_0", "prismatic")],
        [link("floor"), joint("floor", "link_0", "revolute", "torso_joint_1")],
        [link("camera"), joint("link_3", "camera", "revolute")],
        [link("head"), link("eye"), joint("link_0", "head", "revolute"), joint("head", "eye", "revolute")],
    ],
)
def test_mounts_and_side_branches_are_not_the_arm(parts):
    assert chain(adding(*parts)) == JOINTS
    assert not undecided_joints(Tree(read(adding(*parts))))


def test_joints_without_numbers_are_told_from_a_torso_and_a_tool_by_what_is_published():
    text = adding(
        link("floor"), joint("floor", "link_0", "revolute"), link("saw"), joint("flange", "saw", "revolute")
    )
    names = ("pan", "lift", "roll", "elbow", "twist", "wrist", "turn")
    for old, new in zip(JOINTS, names, strict=True):
        text = text.replace(old, new)
    assert chain(text, names) == names
    assert chain(text, (*names, "to_saw")) == (*names, "to_saw")


def test_thousands_of_fixed_links_join_their_body(arm):
    many = Arm(read(adding(*(link(f"x{i}", mass=0.001) + joint("link_7", f"x{i}") for i in range(8000)))))
    assert many.model.inertias[-1].mass == pytest.approx(arm.model.inertias[-1].mass + 8)


ROW = "".join(link(f"x{i + 1}") + joint(f"x{i}" if i else "link_7", f"x{i + 1}") for i in range(1500))
REFUSED = {
    "over 100 deep": adding("<a>" * 100_000, "</a>" * 100_000),
    "chain of over 500 links": adding(ROW),
    'size="nan"': adding(link("x", "nan"), joint("link_7", "x")),
    'size="1 inf 1"': adding(link("x", "1 inf 1"), joint("link_7", "x")),
    "impossible size": adding(link("x", "1 -1 1"), joint("link_7", "x")),
    'mass value="5,2"': CLEAN.replace("5.289529", "5,2"),
    "negative mass": CLEAN.replace("5.289529", "-5"),
    'xyz="0 0 nan"': CLEAN.replace("0 0 0.1475", "0 0 nan"),
    "axis of no length": CLEAN.replace('<axis xyz="0 0 1"', '<axis xyz="0 0 0"'),
    "two links named 'link_2'": adding(link("link_2")),
    "loop": adding(link("a"), link("b"), joint("a", "b"), joint("b", "a")),
    "the type 'hinge'": CLEAN.replace("revolute", "hinge"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_an_arm_is_refused_by_name(message):
    with pytest.raises(RobotError, match=message):
        [shape.mesh() for shape in shapes_of(Arm(read(REFUSED[message])))]
