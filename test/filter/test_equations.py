"""The kernels beside plain references, in the order of docs/model.md."""

import numpy as np
import pytest
from scipy.stats import t as student_t

from contact_flow_filter.filter import mixture
from contact_flow_filter.filter.grasps import shift_grasp
from contact_flow_filter.filter.hypothesis import HYPOTHESIS, SIZE, add_contact, joined, path_of, untouched
from contact_flow_filter.filter.likelihood import body_maps, whitened
from contact_flow_filter.filter.model import MODEL, student
from contact_flow_filter.filter.posterior import linearise
from contact_flow_filter.filter.smoother import _solve, fit_all
from contact_flow_filter.filter.systems import BLOCK, workspace
from contact_flow_filter.filter.window import FRAMES, Window
from contact_flow_filter.robot.channels import Channels, contact_residual
from contact_flow_filter.robot.kinematics import body_poses, in_root
from contact_flow_filter.values import Noise, Observation


def random_covariance(rng, size):
    root = rng.normal(size=(size, size)) * 10 ** rng.uniform(-2, -1, size)
    return root @ root.T + 1e-4 * np.eye(size)


def hypothesis_at(surface, faces):
    hypotheses = untouched()
    for face in faces:
        point, inward = surface.centres[face].tolist(), (-surface.normals[face]).tolist()
        add_contact(hypotheses[0], int(face), tuple(point), tuple(inward))
    hypotheses["spreads"], hypotheses["existence"] = 1e-7 * np.eye(3), 1.0
    return hypotheses


def window_of(scene, residual, seconds, births=()):
    window = Window(scene.arm.chain, scene.channels, MODEL)
    for observation in scene.observations(residual, seconds):
        window.add(observation, [birth for birth in births if birth < observation.time])
    return window


@pytest.mark.parametrize("seed", range(10))
def test_any_table_of_channels_whitens_any_wrench_on_any_body(arm, seed):
    rng = np.random.default_rng(seed)
    channels = Channels(np.sort(rng.integers(8, size=11)), rng.normal(size=(11, 6)))
    poses, covariance = body_poses(*arm.chain, rng.uniform(-2, 2, 7)), random_covariance(rng, 11)
    body, (point, force) = int(rng.integers(8)), rng.normal(size=(2, 3))
    wrench, expected = np.append(force, np.cross(point, force)), np.zeros(11)
    for i, (own, screw) in enumerate(zip(*channels, strict=True)):
        pose = np.linalg.inv(poses[own]) @ poses[body]
        moved = pose[:3, :3] @ force
        expected[i] = (own <= body) * screw @ np.append(moved, np.cross(pose[:3] @ [*point, 1], moved))
    place = in_root(poses, np.array(body), point)
    residual = contact_residual(channels, poses, body, place, poses[body, :3, :3] @ force)
    np.testing.assert_allclose(residual, expected, atol=1e-12)
    measurement = whitened(channels, poses, residual, covariance)
    np.testing.assert_allclose(
        measurement.residual, np.linalg.solve(np.linalg.cholesky(covariance), residual)
    )
    np.testing.assert_allclose(wrench @ measurement.maps[body], measurement.residual, atol=1e-8)


def test_the_cost_is_student_s():
    cost, precision = student.py_func(0.7**2, 0.2**2, 4.0)
    density = student_t(3, scale=0.2 * np.sqrt(4 / 3))
    assert cost == pytest.approx(density.logpdf(0) - density.logpdf(0.7))
    assert precision * 0.7 == pytest.approx((density.logpdf(0.7) - density.logpdf(0.7001)) / 1e-4, rel=1e-3)


@pytest.mark.parametrize("base_sensor", [True, False])
def test_a_frame_is_whitened_given_the_error_of_the_frame_before(scene_of, base_sensor):
    scene = scene_of(0, base_sensor)
    rng, size, window = scene.rng, len(scene.scales), Window(scene.arm.chain, scene.channels, MODEL)
    positions, residuals = scene.position + 0.01 * rng.normal(size=(2, 7)), rng.normal(size=(2, size))
    sensor, first, second = (random_covariance(rng, size) for _ in range(3))
    for time, position, residual, lasting in zip(
        (0.0, 0.02), positions, residuals, (first, second), strict=True
    ):
        window.add(Observation(time, position, position, residual, Noise(sensor, lasting, 0.02), True), [])
    evidence = window.evidence()

    shared = MODEL.persistence * 2 * np.linalg.inv(np.linalg.inv(first) + np.linalg.inv(second))
    gain = shared @ np.linalg.inv(sensor + first)
    whiten = np.linalg.inv(np.linalg.cholesky(sensor / np.sqrt(2) + second - gain @ shared))
    before, now = (
        body_maps(scene.channels, body_poses(*scene.arm.chain, position)) for position in positions
    )
    np.testing.assert_allclose(
        evidence.targets[0], np.linalg.solve(np.linalg.cholesky(sensor + first), residuals[0])
    )
    np.testing.assert_allclose(evidence.targets[1], whiten @ (residuals[1] - gain @ residuals[0]), atol=1e-4)
    np.testing.assert_allclose(evidence.maps[1], [-before @ (whiten @ gain).T, now @ whiten.T], atol=1e-4)


def test_frames_are_means_and_stay_short_near_the_present_and_a_birth(scene_of):
    scene = scene_of(0, lasting=0.0)
    frames = window_of(scene, lambda time: np.full(13, 100 * time + 1000 * (time > 0.5)), 5.0, [0.5]).frames
    assert len(frames) == FRAMES
    assert np.all(frames["start"][1:] >= frames["end"][:-1])
    late = frames["start"] > 0.5
    np.testing.assert_allclose(frames["residual"][late, -1], 100 * frames["time"][late] + 1000, atol=0.1)
    assert frames["time"][-2] > 4.95
    assert np.any((frames["time"] > 0.4) & (frames["time"] < 0.5))
    assert np.any((frames["time"] > 0.5) & (frames["time"] < 0.6))


def test_what_is_left_of_a_subtracted_contact_is_within_the_frames_error(scene_of, surface):
    scene = scene_of(0)
    push = scene.push(6)
    window = window_of(scene, lambda time: push.residual, 0.1)
    force = scene.poses[6, :3, :3].T @ push.force
    wrench = np.append(force, np.cross(surface.centres[push.face] + 0.002, force))
    window.subtract(6, np.tile(1.03 * wrench, (len(window.frames), 1)))
    assert np.sum(window.evidence().targets ** 2, axis=1).max() < 2.5 * 13


@pytest.mark.parametrize("bodies", [(5,), (3, 7), (2, 4, 6)])
def test_the_elimination_solves_the_whole_system(scene_of, surface, bodies):
    scene = scene_of(1)
    pushes = [scene.push(body) for body in bodies]
    evidence = window_of(
        scene, lambda time: (1 + time) * sum(push.residual for push in pushes), 0.3
    ).evidence()
    hypotheses, work = hypothesis_at(surface, [push.face for push in pushes]), workspace(13)
    hypotheses["slid_until"] = np.inf  # or the reference would be too badly conditioned
    fit_all(hypotheses, evidence, surface, MODEL, work)
    hypotheses["states"][..., SIZE] += 0.1
    linearise(hypotheses[0], evidence, surface, MODEL, work)

    size = BLOCK * len(bodies)
    matrix, right = np.zeros((size * (FRAMES + 1),) * 2), np.zeros(size * (FRAMES + 1))
    for i, system in enumerate(work.systems[:FRAMES]):
        own, upper = slice(size * i, size * (i + 2)), np.triu(system[: 2 * size, : 2 * size])
        matrix[own, own] += upper + np.triu(upper, 1).T
        right[own] += system[: 2 * size, 2 * size]
    matrix, right = matrix[size:, size:], right[size:]
    gain, log_determinant = _solve(hypotheses[0], work)
    step = np.linalg.solve(matrix, right)
    np.testing.assert_allclose(work.steps[:FRAMES, :size].ravel(), step, atol=1e-7)
    assert gain == pytest.approx(right @ step / 2)
    assert log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1])


def test_the_right_hand_side_is_the_slope_of_the_likelihood(scene_of, surface):
    scene = scene_of(2)
    push = scene.push(6)
    evidence = window_of(scene, lambda time: push.residual, 0.1).evidence()
    hypotheses, work = hypothesis_at(surface, [push.face]), workspace(13)
    fit_all(hypotheses, evidence, surface, MODEL, work)
    hypotheses["states"][..., :3] += 0.001

    def cost(hypothesis):
        wrenches, total = path_of(hypothesis, 0)[1], 0.0
        for i, (target, maps) in enumerate(zip(evidence.targets, evidence.maps[:, :, 6], strict=True)):
            innovation = target - wrenches[i - 1] @ maps[0] - wrenches[i] @ maps[1]
            total += student.py_func(innovation @ innovation, 1.0, MODEL.light_tail + 13)[0]
        return total

    def moved(axis):
        changed = hypotheses.copy()
        changed["states"][0, 1, 0, axis] += 1e-8
        return changed[0]

    slopes = [(cost(moved(axis)) - cost(hypotheses[0])) / 1e-8 for axis in range(3)]
    hypotheses["slid_until"] = np.inf
    linearise(hypotheses[0], evidence, surface, MODEL._replace(slide_speed=1e3), work)
    right = work.systems[1, BLOCK : BLOCK + 3, 2 * BLOCK] + work.systems[2, :3, 2 * BLOCK]
    np.testing.assert_allclose(-right, slopes, rtol=1e-3)


def test_a_grasp_s_right_hand_side_is_the_slope_of_its_cost(scene_of, surface):
    """But for the turning of the axis along which it grows, which the steps take as fixed."""
    scene = scene_of(2)
    grasp = scene.grasp(6)
    evidence = window_of(scene, lambda time: (1 + 3 * time) * grasp.residual, 0.1).evidence()
    hypotheses, work = hypothesis_at(surface, [grasp.face]), workspace(13)
    hypotheses["grasps"] = 1
    fit_all(hypotheses, evidence, surface, MODEL, work)
    shift_grasp.py_func(hypotheses["states"][0, 2, 0], scene.rng.normal(scale=0.1, size=6), 1.0)
    evidence.changes[:] = 0.0

    def cost(step):
        changed = hypotheses.copy()
        shift_grasp.py_func(changed["states"][0, 2, 0], step, 1.0)
        return linearise(changed[0], evidence, surface, MODEL, work)

    slopes = [(cost(1e-5 * step) - cost(-1e-5 * step)) / 2e-5 for step in np.eye(6)]
    right = work.systems[2, BLOCK : 2 * BLOCK, 2 * BLOCK] + work.systems[3, :BLOCK, 2 * BLOCK]
    np.testing.assert_allclose(-right, slopes, atol=0.1 * np.linalg.norm(slopes))


def test_a_fit_s_spread_covers_its_error(scene_of, surface):
    squares = []
    for seed in range(40):
        scene = scene_of(seed, lasting=0.05)
        push = scene.push(2 + seed % 6)
        hypotheses = hypothesis_at(surface, [surface.neighbours[push.face, 3]])
        evidence = window_of(scene, lambda time, push=push: push.residual, 0.3).evidence()
        for _ in range(2):
            fit_all(hypotheses, evidence, surface, MODEL, workspace(13))
        error = path_of(hypotheses[0], 0)[0][-1] - surface.centres[push.face]
        squares.append(error @ np.linalg.solve(hypotheses["spreads"][0, 0], error))
    assert 1.0 < np.mean(squares) < 4.0  # two degrees of freedom, and a little of a third


def test_pruning_keeps_light_modes_and_merges_duplicates(surface):
    faces = [30_000, surface.neighbours[30_000, 0], 40_000, 50_000, 20_000]
    hypotheses = joined(*(hypothesis_at(surface, [face]) for face in faces))
    hypotheses["weight"] = -1.0, 4.0, -6.0, -100.0, -np.inf
    mixture.merge(hypotheses, surface.bodies, MODEL)
    kept = mixture.pruned(hypotheses, 100)
    assert kept.dtype == HYPOTHESIS
    assert kept["faces"][:, 0].tolist() == faces[1:3]
    assert len(mixture.pruned(hypotheses, 1)) == 1


def test_two_equal_modes_are_both_kept_and_never_averaged(arm, surface):
    faces, weights, poses = [30_000, 50_000], np.full(2, 0.5), body_poses(*arm.chain, np.zeros(7))
    hypotheses = joined(*(hypothesis_at(surface, [face]) for face in faces))
    places = in_root(poses, surface.bodies[faces], surface.centres[faces])
    assert [mixture.choose(hypotheses, weights, last, poses, surface) for last in hypotheses] == [0, 1]
    (place,), (moment,), (probability,) = mixture.summarise(
        hypotheses, weights, hypotheses[0], poses, surface
    )
    np.testing.assert_allclose(place, places[0], atol=1e-6)
    assert probability == pytest.approx(0.5, abs=0.01)
    np.testing.assert_allclose(moment, np.outer(places[0] - places[1], places[0] - places[1]) / 2, atol=1e-5)
    drawn = mixture.draw(hypotheses, place, np.random.default_rng(0).normal(size=(100, 3)), poses, surface)
    assert (np.linalg.norm(drawn[:, None] - places, axis=2) < 0.005).sum(axis=0).tolist() == [50, 50]


@pytest.mark.parametrize("deviation", [0.003, 0.007, 0.012])
@pytest.mark.parametrize("distance", [0.0, 0.015, 0.03])
def test_a_component_s_mass_within_the_radius(deviation, distance):
    points = np.random.default_rng(0).normal([distance, 0.0], deviation, (20_000, 2))
    mass = mixture._within.py_func(np.diag([deviation**2, deviation**2, 0.0]), distance)
    assert mass == pytest.approx(np.mean(np.linalg.norm(points, axis=1) < mixture.RADIUS), abs=0.1)


@pytest.mark.parametrize("tiles", [1, 2])
def test_a_free_mode_has_its_whole_mass_however_many_components_tile_it(surface, tiles):
    faces = np.flatnonzero(surface.bodies == 4)[[0, -1]][:tiles]
    hypotheses = joined(*(hypothesis_at(surface, [face]) for face in faces), hypothesis_at(surface, [50_000]))
    hypotheses["spreads"][:tiles] = np.diag([MODEL.width**2, MODEL.width**2, 1e-7])
    mixture.merge(hypotheses, surface.bodies, MODEL)
    masses = np.exp(hypotheses["weight"])
    assert masses[:tiles].sum() == pytest.approx((MODEL.extent / MODEL.width) ** 2, rel=0.01)
    assert masses[-1] == pytest.approx(1.0, rel=0.01)
