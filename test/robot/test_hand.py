"""Fingers, where they hold things, and tools."""

from dataclasses import replace

import numpy as np
import pinocchio as pin
import pytest
import trimesh
from scipy.spatial import KDTree

from contact_flow_filter import ContactFlowError, Tool, reference_urdf
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.fingers import Fingers, shifted
from contact_flow_filter.robot.grip import Grip
from contact_flow_filter.robot.links import link_pose
from contact_flow_filter.robot.posed_surface import PosedSurface
from contact_flow_filter.robot.surface import snap
from contact_flow_filter.robot.surface_cache import load_surface, tooled
from contact_flow_filter.robot.urdf import Urdf


def part(name, parent, xyz, axis, limits, length, mimic="", kind="revolute"):
    """A bar that starts at its joint."""
    return f"""<link name="{name}"><visual><origin xyz="0 0 {length / 2}"/>
        <geometry><box size="0.01 0.02 {length}"/></geometry></visual></link>
      <joint name="{name}_joint" type="{kind}"><parent link="{parent}"/><child link="{name}"/>
        <origin xyz="{xyz}"/><axis xyz="{axis}"/>{mimic}
        <limit lower="{limits[0]}" upper="{limits[1]}" effort="1" velocity="1"/></joint>"""


def follows(ratio):
    return f'<mimic joint="left_joint" multiplier="{ratio}"/>'


# Open at zero. Each finger is a parallelogram, whose inner bar ends short of the tip.
LINKAGE = "".join(
    part(side, "flange", f"{0.045 * sign} 0 0", "0 -1 0", (0, 0.7), 0.06, follows(-1) * (sign < 0))
    + part(f"{side}_tip", side, "0 0 0.06", "0 -1 0", (0, 0), 0.05, follows(-sign), "continuous")
    + part(f"{side}_bar", "flange", f"{0.03 * sign} 0 0", "0 -1 0", (0, 0), 0.06, follows(sign), "continuous")
    for side, sign in (("left", 1), ("right", -1))
)
MIRRORED = "".join(
    part(side, "flange", "0 0 0", "1 0 0", limits, 0.05, kind="prismatic")
    for side, limits in (("left", (0, 0.03)), ("right", (-0.03, 0)))
)
JAW = part("left", "flange", "0 0 0", "1 0 0", (0, 0.05), 0.05, kind="prismatic")


def with_hand(hand):
    text = reference_urdf().read_text().replace("</robot>", f"{hand}</robot>")
    return Arm(Urdf.from_text(text, "an arm with a hand"), [f"joint_{i}" for i in range(1, 8)])


@pytest.mark.parametrize(
    ("hand", "positions", "opening", "point"),
    [
        (LINKAGE, {"left_joint": 0.0}, 0.12 * np.sin(0.7), [0, 0, 0.135]),
        (LINKAGE, {"left_joint": 0.7}, 0.0, [0, 0, 0.075 + 0.06 * np.cos(0.7)]),
        (
            LINKAGE,
            {"right_joint": -0.4},
            0.12 * (np.sin(0.7) - np.sin(0.4)),
            [0, 0, 0.075 + 0.06 * np.cos(0.4)],
        ),
        (MIRRORED, {"left_joint": 0.03, "right_joint": -0.01}, 0.04, [0.01, 0, 0.075]),
        (MIRRORED, {"left_joint": 80.0, "right_joint": np.nan}, 0.03, [0.015, 0, 0.075]),
        (JAW, {"left_joint": 0.04}, 0.04, [0.02, 0, 0.075]),
    ],
)
def test_the_opening_and_the_point_between_the_fingertips(hand, positions, opening, point):
    arm = with_hand(hand)
    fingers, grip = Fingers(arm), Grip(arm)
    assert not fingers.add({"joint_1": 0.3})
    assert fingers.add(positions)
    assert grip.opening(fingers.shifts) == pytest.approx(opening, abs=1e-6)
    np.testing.assert_allclose(grip.point(fingers.shifts), point, atol=1e-6)


def test_fingers_are_where_pinocchio_puts_them():
    arm, position = with_hand(LINKAGE), np.linspace(0.1, 0.7, 7)
    (fingers := Fingers(arm)).add({"left_joint": 0.5})
    text = arm.urdf.text.replace('"continuous"', '"revolute"')
    data = (model := pin.buildModelFromXML(text)).createData()
    angles = dict(
        zip(
            [*arm.joint_names, *(k.name for k in fingers.knuckles)], [*position, *fingers.angles], strict=True
        )
    )
    pin.framesForwardKinematics(model, data, np.array([angles[name] for name in list(model.names)[1:]]))
    assert sorted(fingers.angles) == [-0.5] * 3 + [0.5] * 3
    for link in arm.links:
        expected = data.oMf[model.getFrameId(link)].homogeneous
        np.testing.assert_allclose(link_pose(arm, position, None, link, fingers.shifts), expected, atol=1e-9)


def test_a_hand_with_no_fingers_holds_at_its_far_end_or_its_tool_s(arm):
    np.testing.assert_allclose(Grip(arm).point({}), [0, 0, 0.035], atol=0.002)
    rod = Tool(shape="cylinder 0.01 0.2", link="flange", xyz=(0, 0, 0.1))
    np.testing.assert_allclose(Grip(arm.with_tool(rod)).point({}), [0, 0, 0.235], atol=0.002)


def test_the_panda_holds_at_its_tool_centre_point_and_needs_no_meshes(published):
    urdf = Urdf.from_file(published["panda"])
    for description, tolerance in ((urdf, 0.003), (replace(urdf, folder=None), 0.05)):
        grip = Grip(Arm(description))
        shifts = grip.shifts_at(grip.opened)
        assert grip.opening(shifts) == pytest.approx(0.08, abs=0.001)
        np.testing.assert_allclose(grip.point(shifts), [0, 0, 0.107 + 0.1034], atol=tolerance)


def test_the_faces_of_fingers_move_and_are_found_there(published):
    arm, rng = Arm(Urdf.from_file(published["panda"])), np.random.default_rng(0)
    rest, fingers = load_surface(arm), Fingers(arm)
    posed, before = PosedSurface(arm, rest), rest.centres.copy()
    left, right = (rest.links == list(arm.links).index(f"panda_{side}finger") for side in ("left", "right"))
    inward = -arm.links["panda_leftfinger"][1][:3, 1]
    assert np.sum(rest.normals[left] @ inward > 0.99) > 10  # the pad, which closed fingers hide
    for width in (0.04, 0.015, 0.0):
        fingers.add({"panda_finger_joint1": width})
        posed.move(fingers.shifts)
        moves = (posed.surface.centres - before) @ inward
        pads = left & (rest.normals @ inward > 0.99) & (before[:, 2] > 0.205)
        still_there = abs(moves - width * (right * 1 - left)) < 1e-6
        assert still_there.all() if width else still_there[~(left | right)].all()
        assert np.mean(posed.surface.normals[pads] @ inward > 0.99) == pytest.approx(
            float(width > 0), abs=0.1
        )
        faces = rng.choice(np.flatnonzero(left | right), 300)
        points = posed.surface.centres[faces] + 0.002 * posed.surface.normals[faces].astype(float)
        _, snapped = snap(posed.surface, np.full(300, 7), points)
        assert np.quantile(np.linalg.norm(snapped - points, axis=1), 0.9) < 0.005
    np.testing.assert_array_equal(rest.centres, before)


def test_a_tool_adds_its_faces_and_hides_what_it_covers(arm, surface, tmp_path):
    trimesh.creation.box([120, 120, 40]).export(mesh := tmp_path / "plate in mm.stl")
    for shape, scale in (("box 0.12 0.12 0.04", 1.0), (str(mesh), 0.001)):
        held = arm.with_tool(Tool(shape=shape, scale=scale, name="plate", link="flange", xyz=(0, 0, 0.02)))
        both = tooled(held, surface)
        own = both.links == list(held.links).index("plate")
        local = shifted(np.linalg.inv(held.links["plate"][1]), both.centres[own])
        np.testing.assert_allclose((abs(local) / [0.06, 0.06, 0.02]).max(axis=1), 1, atol=1e-4)
        assert not np.any((local[:, 2] < -0.0199) & (np.hypot(*local.T[:2]) < 0.015))
        last = both.centres[(both.bodies == 7) & ~own]
        assert np.sum(last[:, 2] > 0.0345) < 0.1 * np.sum(surface.centres[surface.bodies == 7, 2] > 0.0345)
        np.testing.assert_array_equal(both.grid[:7], surface.grid[:7])
        assert np.all(both.bodies[both.neighbours] == both.bodies[:, None])
        _, snapped = snap(both, np.full(own.sum(), 7), both.centres[own].astype(float))
        assert np.quantile(KDTree(both.centres[own]).query(snapped)[0], 0.95) < 1e-4
    assert held.with_tool(Tool()).links.keys() == arm.links.keys()


@pytest.mark.parametrize(
    ("fields", "remedy"),
    [
        ({"shape": "box 0,1 0,1 0,1"}, "'box X Y Z', in metres with decimal points"),
        ({"shape": "cylinder 10 200"}, "at most 2"),
        ({"shape": "sphere nan"}, "'sphere RADIUS'"),
        ({"shape": "cone 0.1 0.2"}, "no file. Give a mesh, or one of 'box X Y Z'"),
        ({"shape": "sphere 0.01"}, "inside the arm"),
        ({"shape": "sphere 0.1", "name": "link_3"}, "another name"),
        ({"shape": "sphere 0.1", "link": "link_3"}, "one of link_7, flange"),
        ({"shape": "package://contact_flow_filter/meshes/link_7.stl", "scale": 1000}, "tool.scale"),
    ],
)
def test_a_wrong_tool_is_refused_with_the_remedy(arm, surface, fields, remedy):
    with pytest.raises(ContactFlowError, match=remedy):
        tooled(arm.with_tool(Tool(**fields)), surface)
