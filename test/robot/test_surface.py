import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

from contact_flow_filter.robot import surface_builder
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.remesh import rings, scatter
from contact_flow_filter.robot.surface import FACE_AREA, SPACING, snap
from contact_flow_filter.robot.surface_cache import load_surface
from contact_flow_filter.robot.urdf import Urdf


def rod(radius=0.04, inner=""):
    """Three cylinders in a row, each 20 cm long, that turn about their common axis."""
    shape = (
        f'<visual><origin xyz="0 0 0.1"/>'
        f'<geometry><cylinder radius="{radius}" length="0.2"/></geometry></visual>'
    )
    links = "".join(f'<link name="l{i}">{shape}{inner}</link>' for i in range(3))
    joints = "".join(
        f'<joint name="j{i}" type="continuous"><parent link="l{i}"/><child link="l{i + 1}"/>'
        '<origin xyz="0 0 0.2005"/><axis xyz="0 0 1"/></joint>'
        for i in range(2)
    )
    return Arm(Urdf.from_text(f'<robot name="rod">{links}{joints}</robot>', "rod"))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "contact_flow_filter"


def test_faces_are_even_and_rings_are_near():
    sphere = trimesh.creation.icosphere(4, 0.05)
    points, _ = scatter(sphere)
    assert len(points) * FACE_AREA == pytest.approx(sphere.area, rel=0.15)
    assert KDTree(points).query(sphere.vertices)[0].max() < 1.2 * SPACING
    normals = points / np.linalg.norm(points, axis=1, keepdims=True)
    neighbours, geodesics = rings(points, normals)
    arcs = 0.05 * np.arccos(np.einsum("fc,fkc->fk", normals, normals[neighbours]).clip(-1, 1))
    assert np.all(np.diff(geodesics, axis=1) >= 0)
    assert np.all(geodesics < 2.5 * SPACING)
    assert np.quantile(abs(geodesics / arcs - 1), 0.99) < 0.1


def test_hidden_faces_are_removed(empty_cache):
    surface = load_surface(
        rod(inner='<visual><origin xyz="0 0 0.1"/><geometry><sphere radius="0.02"/></geometry></visual>')
    )
    middle = surface.bodies == 1
    assert np.linalg.norm(surface.centres[middle, :2], axis=1).min() > 0.039  # no sphere and no end caps
    assert middle.sum() * FACE_AREA == pytest.approx(2 * np.pi * 0.04 * 0.2, rel=0.15)
    assert surface.normals[surface.bodies == 2, 2].max() > 0.99  # the tip
    assert surface.normals[surface.bodies == 0, 2].min() > -0.5  # the underside


def test_a_mesh_that_is_inside_out_gets_outward_normals(empty_cache, tmp_path):
    mesh = trimesh.creation.icosphere(3, 0.06).apply_translation([0, 0, 0.1])
    mesh.invert()
    mesh.export(tmp_path / "ball.stl")
    surface = load_surface(
        rod(0.01, f'<visual><geometry><mesh filename="{tmp_path}/ball.stl"/></geometry></visual>')
    )
    assert np.einsum("fc,fc->f", surface.normals, surface.centres - [0, 0, 0.1]).min() > 0


def test_the_cache_goes_by_content_and_mends_itself(empty_cache, monkeypatch):
    first = load_surface(rod())
    assert len(load_surface(rod(0.05)).bodies) > len(first.bodies)
    with monkeypatch.context() as patch:
        patch.delattr(surface_builder, "build_surface")
        np.testing.assert_array_equal(load_surface(rod()).centres, first.centres)
    for path in empty_cache.glob("surface-*"):
        path.write_bytes(path.read_bytes()[:1000])
    np.testing.assert_array_equal(load_surface(rod()).centres, first.centres)


def test_snapping_finds_the_nearest_face(surface):
    rng = np.random.default_rng(0)
    faces = rng.integers(len(surface.bodies), size=500)
    probes = surface.centres[faces] + rng.normal(0, 0.004, (500, 3))
    found, _ = snap(surface, surface.bodies[faces].astype(np.int64), probes)
    least = [
        np.linalg.norm(surface.centres[surface.bodies == surface.bodies[f]] - p, axis=1).min()
        for f, p in zip(faces, probes, strict=True)
    ]
    assert np.mean(np.linalg.norm(surface.centres[found] - probes, axis=1) < np.add(least, 0.001)) > 0.98


@pytest.mark.parametrize(("name", "area"), [("panda", 0.6), ("xarm7", 0.4)])
def test_published_meshes(published, name, area):
    surface = load_surface(Arm(Urdf.from_file(published[name])))
    assert len(surface.bodies) * FACE_AREA == pytest.approx(area, rel=0.2)
    assert np.diff(surface.starts).min() > 500
    assert np.array_equal(surface.bodies[surface.neighbours[:, -1]], surface.bodies)
