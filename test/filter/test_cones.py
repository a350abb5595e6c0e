"""The friction-cone QP beside qpsolvers."""

import numpy as np
import pytest
import qpsolvers
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.point_particles import qp_errors
from contact_flow_filter import compiled
from contact_flow_filter.filter.cones import CONES, FACETS, push_only
from contact_flow_filter.filter.likelihood import whitened
from contact_flow_filter.robot.channels import contact_residual
from contact_flow_filter.robot.kinematics import in_root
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


@settings(max_examples=300)
@given(rng=seeds, count=st.integers(1, 3))
def test_the_cone_qp_matches_qpsolvers(rng, count):
    size, scratch = 3 * count, np.zeros(1, CONES)
    mean, covariance, best = 10 * rng.normal(size=size), random_covariance(rng, size), np.zeros(size)
    constraints = np.zeros((FACETS * count, size))
    for k in range(count):
        normal = rng.normal(size=3)
        scratch["normals"][0, k], scratch["frictions"][0, k] = (
            normal / np.linalg.norm(normal),
            rng.uniform(0.2, 2),
        )
        constraints[FACETS * k : FACETS * (k + 1), 3 * k : 3 * k + 3] = facets(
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
    frame = whitened(request.channels, request.poses, request.residual, request.covariance)
    (error,), _ = qp_errors(faces[:1], points[:1], faces[1:], points[1:], frame, surface, 0.5)

    bodies = surface.bodies[faces]
    places, deviations = in_root(request.poses, bodies, points), np.sqrt(np.diag(request.covariance))
    effects = [
        contact_residual(request.channels, request.poses, int(b), p, axis.copy())
        for b, p in zip(bodies, places, strict=True)
        for axis in request.poses[b, :3, :3].T
    ]
    scaled, target = (effects / deviations).T, request.residual / deviations
    cones = np.zeros((2 * FACETS, 6))
    cones[:FACETS, :3], cones[FACETS:, 3:] = (
        facets(surface.normals[face].astype(float), 0.5) for face in faces
    )
    forces = qpsolvers.solve_qp(
        scaled.T @ scaled + 1e-4 * np.eye(6),
        -scaled.T @ target,
        cones,
        np.zeros(2 * FACETS),
        solver="daqp",
    )
    assert error == pytest.approx(np.sum((scaled @ forces - target) ** 2) + 1e-4 * forces @ forces, rel=1e-3)
