"""The belief from joint torques alone, beside the exhaustive posterior."""

import numpy as np

from benchmarks.link_posterior import body_posterior
from contact_flow_filter.filter import summary
from contact_flow_filter.filter.survey import Survey
from contact_flow_filter.robot.kinematics import body_poses, contact_residual, sensor_map
from contact_flow_filter.simulation.scenarios import draw_faces, draw_slant
from contact_flow_filter.values import UNMEASURED, WRENCH, Noise, Observation


def pushes(arm, surface, count):
    rng, joints = np.random.default_rng(0), arm.joint_count
    sensor = np.diag([UNMEASURED] * WRENCH + [1e-8] * joints)
    noise = Noise(sensor, np.diag([0.0] * WRENCH + [0.1**2] * joints), 0.02)
    for _ in range(count):
        position, (face,) = rng.uniform(arm.lower, arm.upper), draw_faces(surface, 1, rng)
        poses, body, normal = (
            body_poses(*arm.chain, position),
            int(surface.bodies[face]),
            surface.normals[face],
        )
        point = poses[body, :3, :3] @ surface.centres[face] + poses[body, :3, 3]
        force = poses[body, :3, :3] @ (draw_slant(normal, rng) - normal) * rng.uniform(10, 25)
        residual = contact_residual(sensor_map(arm.chain.twists, poses), body, point, force)
        residual += rng.normal(0, 0.1, len(residual))
        residual[:WRENCH] = 0.0
        yield Observation(0.0, position, position, residual, noise, True), poses, point


def test_the_survey_agrees_with_the_exhaustive_posterior_and_knows_how_sure_it_is(arm, surface):
    survey, row, shares, stated, errors = (
        Survey(arm.chain, surface, 100),
        np.zeros(summary.COLUMNS),
        [],
        [],
        [],
    )
    for observation, poses, point in pushes(arm, surface, 60):
        survey.reset()
        (particle,) = survey.place(5, observation, row)
        body, posterior = surface.bodies[particle["faces"][0]], body_posterior(arm, surface, [observation])
        shares.append(posterior[body] / posterior.max())
        stated.append(row[summary.PROBABILITY])
        errors.append(np.linalg.norm(poses[body, :3] @ [*particle["fitted"][:3], 1] - point))
        assert particle["sets"][0] == 5
        assert np.linalg.eigvalsh(row[summary.COVARIANCE : summary.PROBABILITY].reshape(3, 3)).min() > 0
    assert np.mean(shares) > 0.95
    assert abs(np.mean(stated) - np.mean(np.array(errors) < summary.RADIUS)) < 0.15
    assert np.corrcoef(stated, np.array(errors) < summary.RADIUS)[0, 1] > 0.3
