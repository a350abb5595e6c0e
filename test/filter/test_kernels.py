"""Each kernel beside a plain reference."""

import numpy as np
import pytest
import qpsolvers
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.point_particles import qp_errors
from contact_flow_filter import compiled
from contact_flow_filter.filter import summary
from contact_flow_filter.filter.cones import FACETS, push_only
from contact_flow_filter.filter.likelihood import frame_of
from contact_flow_filter.filter.particles import PARTICLE, SCRATCH, add_contact, drop_contact
from contact_flow_filter.filter.resampling import Rules, resample
from contact_flow_filter.filter.rounds import update_share
from contact_flow_filter.filter.update import Context
from contact_flow_filter.robot.channels import channels_of, contact_residual
from contact_flow_filter.robot.kinematics import body_poses, in_root
from contact_flow_filter.settings import Settings
from contact_flow_filter.simulation.sample_quality import draw_problem

seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def random_covariance(rng, size):
    root = rng.normal(size=(size, size)) * 10 ** rng.uniform(-1, 0.5, size)
    return root @ root.T + 0.01 * np.eye(size)


def facets(normal, friction):
    angles = 2 * np.pi * np.arange(FACETS) / FACETS
    return (
        np.column_stack([np.cos(angles), np.sin(angles)]) @ compiled.tangents(tuple(normal))
        + friction * normal
    )


def pool_at(surface, faces, forces, weights=None, width=0.01):
    """One particle for each row of faces."""
    pool = np.zeros(len(faces), PARTICLE)
    for particle, row, pushes in zip(pool, faces, forces, strict=True):
        for label, (face, force) in enumerate(zip(row, pushes, strict=True)):
            add_contact(
                particle,
                label,
                int(face),
                tuple(surface.centres[face].tolist()),
                tuple(map(float, force)),
                width,
                5.0,
            )
    pool["evidence"], pool["spread"] = 0.0 if weights is None else weights, 1e-7 * np.eye(3)
    return pool


@settings(max_examples=300)
@given(rng=seeds, count=st.integers(1, 3))
def test_the_cone_qp_matches_qpsolvers(rng, count):
    size, scratch = 6 * count, np.zeros(1, SCRATCH)
    mean, covariance, best = 10 * rng.normal(size=size), random_covariance(rng, size), np.zeros(size)
    constraints = np.zeros((FACETS * count, size))
    for k in range(count):
        normal = rng.normal(size=3)
        scratch["normals"][0, k], scratch["frictions"][0, k] = (
            normal / np.linalg.norm(normal),
            rng.uniform(0.2, 2),
        )
        constraints[FACETS * k : FACETS * (k + 1), 6 * k + 3 : 6 * k + 6] = facets(
            scratch["normals"][0, k], scratch["frictions"][0, k]
        )
    cost = push_only(mean, covariance, count, best, scratch[0])
    weight = np.linalg.inv(covariance)
    expected = qpsolvers.solve_qp(
        weight, -weight @ mean, constraints, np.zeros(len(constraints)), solver="daqp"
    )
    np.testing.assert_allclose(best, expected, atol=1e-3)
    assert cost == pytest.approx((expected - mean) @ weight @ (expected - mean), rel=1e-5, abs=1e-6)


@given(rng=seeds)
def test_the_joint_likelihood_of_two_points_matches_qpsolvers(arm, surface, rng):
    request, _ = draw_problem(arm, surface, 2, rng)
    faces = rng.integers(len(surface.bodies), size=2)
    points = surface.centres[faces].astype(float)
    frame = frame_of(request.channels, request.poses, request.residual, request.covariance)
    (error,), _ = qp_errors(faces[:1], points[:1], faces[1:], points[1:], frame, surface, 0.5)

    bodies = surface.bodies[faces]
    places, deviations = in_root(request.poses, bodies, points), np.sqrt(np.diag(request.covariance))
    effects = [
        contact_residual(request.channels, request.poses, int(b), p, axis.copy())
        for b, p in zip(bodies, places, strict=True)
        for axis in request.poses[b, :3, :3].T
    ]
    whitened, target = (effects / deviations).T, request.residual / deviations
    cones = np.zeros((2 * FACETS, 6))
    cones[:FACETS, :3], cones[FACETS:, 3:] = (
        facets(surface.normals[face].astype(float), 0.5) for face in faces
    )
    forces = qpsolvers.solve_qp(
        whitened.T @ whitened + 1e-4 * np.eye(6),
        -whitened.T @ target,
        cones,
        np.zeros(2 * FACETS),
        solver="daqp",
    )
    assert error == pytest.approx(
        np.sum((whitened @ forces - target) ** 2) + 1e-4 * forces @ forces, rel=1e-3
    )


@given(rng=seeds)
def test_a_frame_whitens_any_wrench_on_any_body(arm, rng):
    poses, covariance = body_poses(*arm.chain, rng.uniform(-2, 2, 7)), random_covariance(rng, 13)
    body, (point, force) = int(rng.integers(8)), rng.normal(size=(2, 3))
    residual = contact_residual(
        channels_of(arm, Settings()),
        poses,
        body,
        in_root(poses, np.array(body), point),
        poses[body, :3, :3] @ force,
    )
    frame = frame_of(channels_of(arm, Settings()), poses, residual, covariance)
    np.testing.assert_allclose(
        frame.residual, np.linalg.solve(np.linalg.cholesky(covariance), residual), atol=1e-8
    )
    np.testing.assert_allclose(
        frame.maps[body] @ np.append(force, np.cross(point, force)), frame.residual, atol=1e-8
    )


@given(rng=seeds, count=st.integers(1, 3))
def test_an_update_is_a_kalman_step(arm, surface, rng, count):
    faces = rng.integers(len(surface.bodies), size=count)
    pool = pool_at(surface, [faces], [-15 * surface.normals[faces]])
    size, poses = 6 * count, body_poses(*arm.chain, rng.uniform(-2, 2, 7))
    frame = frame_of(channels_of(arm, Settings()), poses, np.zeros(13), 0.05 * np.eye(13))
    state, prior = pool["state"][0, :size].copy(), pool["covariance"][0, :size, :size].copy()

    def predicted(x):
        return sum(
            frame.maps[b] @ np.append(f, np.cross(p, f))
            for b, (p, f) in zip(surface.bodies[faces], x.reshape(-1, 2, 3), strict=True)
        )

    jacobian = np.array(
        [(predicted(state + 1e-6 * e) - predicted(state - 1e-6 * e)) / 2e-6 for e in np.eye(size)]
    ).T
    innovation = 0.5 * rng.normal(size=13)  # too small to be taken for a jump
    context = Context(surface, 1.0, np.zeros(1, SCRATCH), np.zeros(1, PARTICLE))
    update_share(pool, np.arange(1), frame._replace(residual=predicted(state) + innovation), 1e-12, context)
    gain = prior @ jacobian.T @ np.linalg.inv(jacobian @ prior @ jacobian.T + np.eye(13))
    np.testing.assert_allclose(pool["state"][0, :size], state + gain @ innovation, atol=1e-5)
    np.testing.assert_allclose(
        pool["covariance"][0, :size, :size], prior - gain @ jacobian @ prior, atol=1e-5
    )


@pytest.mark.parametrize("k", range(3))
def test_dropping_a_contact_marginalises_it(surface, k):
    pool = pool_at(surface, [[10, 20_000, 40_000]], [np.eye(3)])
    before = pool["covariance"][0] = random_covariance(np.random.default_rng(0), 18)
    drop_contact(pool[0], k)
    kept = [6 * label + i for label in pool["sets"][0, :2] for i in range(6)]
    assert set(pool["sets"][0, :2]) == {0, 1, 2} - {k}
    np.testing.assert_array_equal(pool["covariance"][0, :12, :12], before[np.ix_(kept, kept)])


def test_resampling_keeps_light_modes_and_merges_twins(surface):
    faces = [[30_000], [surface.neighbours[30_000, 0]], [40_000], [50_000], [20_000]]
    pool = pool_at(surface, faces, np.full((5, 1, 3), 9.0), [-1.0, 4.0, -20.0, -100.0, np.nan])
    slots = np.arange(5)
    live = resample(pool, slots, 100, Rules(0, 0, 1.0), surface.bodies)
    assert slots[:live].tolist() == [1, 2]
    assert pool["evidence"][slots[:live]].tolist() == [0.0, -24.0]
    assert sorted(slots) == list(range(5))


def test_a_narrower_prediction_alone_wins_nothing(surface):
    pool, slots = pool_at(surface, [[30_000], [50_000]], np.full((2, 1, 3), 9.0)), np.arange(2)
    for _ in range(500):
        pool["breadth"] = 1.0, 1.1
        pool["evidence"] -= pool["breadth"] / 2  # as an update has it, when both fit exactly
        assert resample(pool, slots, 100, Rules(0, 0, 1.0), surface.bodies) == 2
    assert pool["evidence"][0] == pytest.approx(pool["evidence"][1])


def test_two_equal_modes_are_both_kept_and_never_averaged(arm, surface):
    pool, slots = pool_at(surface, [[30_000], [50_000]], np.full((2, 1, 3), 9.0)), np.arange(2)
    poses, table = body_poses(*arm.chain, np.zeros(7)), np.zeros((3, summary.COLUMNS))
    places = in_root(poses, surface.bodies[[30_000, 50_000]], surface.centres[[30_000, 50_000]])
    assert [summary.summarise(pool, slots, last, False, poses, surface, table) for last in (0, 1)] == [0, 1]
    assert table[0, summary.PROBABILITY] == pytest.approx(0.5, abs=0.01)
    offset = places[0] - places[1]
    np.testing.assert_allclose(
        table[0, summary.COVARIANCE : summary.PROBABILITY], np.outer(offset, offset).ravel() / 2, atol=1e-5
    )
    drawn = summary.draw(pool, slots, 0, np.random.default_rng(0).normal(size=(100, 3)), poses, surface)
    assert (np.linalg.norm(drawn[:, None] - places, axis=2) < 0.005).sum(axis=0).tolist() == [50, 50]


@pytest.mark.parametrize(("modes", "lower"), [(1, False), (2, True)])
def test_a_wide_belief_about_contacts_that_came_at_once_is_trusted_less(arm, surface, modes, lower):
    faces = [[20_000, 30_000], [20_000, 50_000]][:modes]
    pool, slots = pool_at(surface, faces, np.full((modes, 2, 3), 9.0)), np.arange(modes)
    poses, tables = body_poses(*arm.chain, np.zeros(7)), np.zeros((2, 3, summary.COLUMNS))
    for together, table in zip((False, True), tables, strict=True):
        summary.summarise(pool, slots, 0, together, poses, surface, table)
    in_turn, at_once = tables[:, 1, summary.PROBABILITY]
    assert (at_once < 0.8 * in_turn) == lower
    assert in_turn == pytest.approx(1 / modes, abs=0.06)
