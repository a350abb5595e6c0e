import shutil

import numpy as np
import pytest
from support import edited_urdf

from contact_flow_filter import reference_urdf
from contact_flow_filter.errors import RobotError
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.shapes import shapes_of
from contact_flow_filter.robot.surface_cache import load_surface
from contact_flow_filter.robot.urdf import Urdf

PACKAGE = "package://contact_flow_filter/meshes/"


def digests(path):
    return [shape.digest() for shape in shapes_of(Arm(Urdf.from_file(path)))]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_and_crlf_change_nothing(tmp_path, encoding):
    path = tmp_path / "arm.urdf"
    text = reference_urdf().read_text().partition("?>")[2]
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert digests(path) == digests(reference_urdf())


@pytest.mark.parametrize(
    "prefix", ["../my meshes/", "file://{}/my meshes/", "file://{}/my%20meshes/", "package://arm/my meshes/"]
)
def test_mesh_paths_as_people_write_them(tmp_path, prefix):
    (tmp_path / "my meshes").mkdir()
    (tmp_path / "urdf").mkdir()
    for mesh in (reference_urdf().parents[1] / "meshes").glob("*.stl"):
        shutil.copy(mesh, tmp_path / "my meshes" / f"{mesh.stem}.STL")
    path = edited_urdf(
        tmp_path / "urdf", lambda text: text.replace(PACKAGE, prefix.format(tmp_path)).replace(".stl", ".STL")
    )
    assert digests(path) == digests(reference_urdf())
    assert len(shapes_of(Arm(Urdf.from_file(path)))[0].mesh().faces) > 100


def test_packages_resolve_through_the_ament_index(tmp_path, monkeypatch):
    shutil.copytree(reference_urdf().parents[1] / "meshes", tmp_path / "share" / "my_arm" / "meshes")
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path))
    urdf = Urdf.from_text(reference_urdf().read_text(), "robot_description")
    assert urdf.resolve("package://my_arm/meshes/link_1.stl").is_relative_to(tmp_path)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:500], "not valid XML"),
        (lambda text: "<sdf/>", "not a URDF"),
        (lambda text: text.replace('name="link_3"', 'name="${prefix}link_3"'), "xacro"),
        (lambda text: text.replace("link_4.stl", "gone.stl"), "gone.stl"),
        (lambda text: text.replace('<parent link="link_2"', '<parent link="nowhere"'), "nowhere"),
        (lambda text: text.replace('.stl"', '.stl" scale="1000 1000 1000"'), "millimetres"),
        (lambda text: text.replace('.stl"', '.stl" scale="0,001"'), "0,001"),
        (lambda text: text.replace('"revolute"', '"fixed"'), "2 to 12 joints"),
    ],
)
def test_a_bad_urdf_is_named(tmp_path, edit, message):
    with pytest.raises(RobotError, match=message):
        load_surface(Arm(Urdf.from_file(edited_urdf(tmp_path, edit))))


def test_a_broken_mesh_is_named(tmp_path):
    (tmp_path / "broken.stl").write_text("not a mesh")
    path = edited_urdf(tmp_path, lambda text: text.replace(f"{PACKAGE}link_2.stl", "broken.stl"))
    with pytest.raises(RobotError, match=r"broken\.stl"):
        load_surface(Arm(Urdf.from_file(path)))


def test_fingers_are_locked_and_can_be_touched(published):
    arm = Arm(Urdf.from_file(published["panda"]))
    assert arm.joint_names == tuple(f"panda_joint{i}" for i in range(1, 8))
    touchable = {list(arm.links)[index] for index in np.unique(load_surface(arm).links)}
    assert {"panda_hand", "panda_leftfinger", "panda_rightfinger"} <= touchable


def test_the_chain_can_be_named(arm):
    assert Arm(arm.urdf, arm.joint_names[:6]).joint_count == 6
    with pytest.raises(RobotError, match="elbow"):
        Arm(arm.urdf, ["joint_1", "elbow"])
