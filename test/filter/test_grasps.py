"""Grasps beside pushes: each is called what it is."""

import numpy as np
import pytest

from contact_flow_filter.robot.channels import contact_residual


def during(time, on, off=np.inf):
    return np.clip(min(time - on, off - time) / 0.05, 0.0, 1.0)


def assert_is(contact, grasp, arm, body):
    moment = contact.moment + np.cross(contact.position - grasp.place, contact.force)
    assert (contact.kind, arm.links[contact.link][0]) == ("grasp", body)
    assert np.linalg.norm(contact.force - grasp.force) < 1.0
    assert np.linalg.norm(moment - grasp.moment) < 0.3


@pytest.mark.parametrize("size", [18.0, 0.0])
@pytest.mark.parametrize("body", range(2, 8))
def test_a_pull_with_a_twist_or_a_twist_alone_is_one_grasp(scene_of, arm, body, size):
    scene = scene_of(body)
    grasp = scene.grasp(body, size)
    results = scene.run(lambda t: during(t, -0.02) * grasp.residual, 0.4)
    assert {(len(result), result[0].id) for result in results[20:]} == {(1, results[-1][0].id)}
    assert_is(results[-1][0], grasp, arm, body)
    assert results[-1][0].probability < 0.3


@pytest.mark.parametrize("grasp_first", [True, False])
@pytest.mark.parametrize("bodies", [(7, 3), (3, 6), (5, 7)])
def test_a_grasp_and_a_push_elsewhere_come_and_go(scene_of, arm, bodies, grasp_first):
    scene = scene_of(sum(bodies))
    grasp, push = scene.grasp(bodies[0]), scene.push(bodies[1])
    first, second = (grasp, push) if grasp_first else (push, grasp)
    results = scene.run(lambda t: first.residual + during(t, 0.6, 1.2) * second.residual, 1.5)
    held, pushed = results[220] if grasp_first else results[220][::-1]
    assert_is(held, grasp, arm, bodies[0])
    assert pushed.kind == "push"
    assert np.linalg.norm(pushed.position - push.place) < 0.01
    assert not pushed.moment.any()
    assert {(c.id, c.kind) for result in results[265:] for c in result} == {
        (results[100][0].id, "grasp" if grasp_first else "push")
    }


@pytest.mark.parametrize("seed", range(6))
def test_two_pushes_on_one_link_stay_two(scene_of, seed):
    """One grasp would load every channel in the same way."""
    scene = scene_of(seed)
    first = scene.push(3 + seed % 3)
    while np.linalg.norm((second := scene.push(3 + seed % 3)).place - first.place) < 0.08:
        pass
    results = scene.run(lambda t: first.residual + during(t, 0.6) * second.residual, 1.2)
    assert [contact.kind for contact in results[-1]] == ["push", "push"]


def test_from_joint_torques_a_wandering_grasp_gives_the_torques(scene_of, arm):
    errors = []
    for seed in range(10):
        scene, body = scene_of(seed, False, lasting=0.05), 4 + seed % 4
        first, second = scene.grasp(body).residual, scene.grasp(body).residual

        def residual(time, first=first, second=second):
            return np.cos(1.5 * time) * first + np.sin(1.5 * time) * second

        for step, contacts in list(enumerate(scene.run(residual, 1.5)))[100::10]:
            at, true = (scene.channels, scene.poses), residual(0.005 * step)
            own = [
                contact_residual(*at, arm.links[c.link][0], c.position, c.force, c.moment) for c in contacts
            ]
            errors.append(np.linalg.norm(sum(own) - true) / np.linalg.norm(true))
    assert np.quantile(errors, 0.95) < 0.25
