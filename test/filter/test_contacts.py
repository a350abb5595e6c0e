"""Birth, death, ids, and what the filter says when it does not know."""

import threading
import time

import numpy as np
import pytest

from benchmarks.link_posterior import body_posterior
from contact_flow_filter import Fault
from contact_flow_filter.filter.model import MODEL
from contact_flow_filter.filter.window import Window
from contact_flow_filter.flow.proposers import InlineProposer, ThreadedProposer
from contact_flow_filter.robot.channels import Channels, contact_residual
from contact_flow_filter.robot.kinematics import in_root, length_of


def during(time, on, off=np.inf, ramp=0.02):
    return np.clip(min(time - on, off - time) / ramp, 0.0, 1.0)


def ids(results):
    return [[contact.id for contact in result] if isinstance(result, list) else None for result in results]


def cm(contact, push):
    return 100 * np.linalg.norm(contact.position - push.place)


@pytest.mark.parametrize("seed", range(6))
def test_a_second_contact_is_born_and_the_first_dies(scene_of, seed):
    scene = scene_of(seed)
    first, second, contact_filter = scene.push(3 + seed % 2), scene.push(6 + seed % 2), scene.filter()
    results = scene.run(
        lambda t: during(t, -1, 0.8) * first.residual + during(t, 0.4) * second.residual, 1.2, contact_filter
    )
    assert ids(results[:80]) == [[0]] * 80
    assert ids(results[90:156]) == [[0, results[155][1].id]] * 66
    assert ids(results[166:]) == [[results[155][1].id]] * 74
    for contact, push in zip(results[150], (first, second), strict=True):
        assert cm(contact, push) < 1.0
        assert np.linalg.norm(contact.force - push.force) < 1.0
    assert contact_filter.hypotheses["count"][0] == 1


@pytest.mark.parametrize("seed", range(4))
def test_the_size_that_a_residual_proves_is_a_good_part_of_a_heavy_push_and_none_of_noise(scene_of, seed):
    scene = scene_of(seed, False)
    window, push = Window(scene.arm.chain, scene.channels, MODEL), scene.push(7, 100.0)
    (observation,) = scene.observations(lambda _: push.residual, 0.005)
    window.add(observation, [])
    assert 15 < window.least_force(length := length_of(scene.arm.chain)) < 100
    window.clear()
    window.add(observation._replace(noise=observation.noise._replace(sensor=30.0**2 * np.eye(7))), [])
    assert window.least_force(length) < 1


def test_existence_falls_with_the_force_and_not_before(scene_of):
    scene = scene_of(0)
    push, contact_filter, existence = scene.push(5), scene.filter(), []
    for observation in scene.observations(lambda t: during(t, -1, 0.6, ramp=0.3) * push.residual, 0.68):
        contact_filter.step(observation)
        existence.append(contact_filter.hypotheses["existence"][0, 0])
    assert min(existence[:110]) > 0.99
    assert existence[-1] < 0.2


@pytest.mark.parametrize("base_sensor", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_an_id_does_not_pass_to_an_unrelated_contact_and_the_change_is_no_all_clear(
    scene_of, seed, base_sensor
):
    scene = scene_of(seed, base_sensor)
    first, second = scene.push(3), scene.push(7)
    results = scene.run(lambda t: first.residual if t < 0.3 else second.residual, 0.8)
    assert [] not in results
    assert len(results[59]) == len(results[-1]) == 1
    assert results[59][0].id != results[-1][0].id


@pytest.mark.parametrize("base_sensor", [True, False])
def test_a_lasting_error_is_never_a_second_contact_and_never_averages_out(scene_of, base_sensor):
    """The error is twice what the filter is told. Its belief after 3 s is about as wide as after 0.3 s."""
    narrowing = []
    for seed in range(8):
        scene = scene_of(seed, base_sensor, lasting=0.15)
        scene.error *= 2
        push = scene.push(4 + seed % 4)
        results = scene.run(lambda t, push=push: push.residual, 3.0)
        assert {len(result) for result in results} == {1}
        narrowing.append(np.trace(results[-1][0].covariance) / np.trace(results[60][0].covariance))
    assert np.median(narrowing) > 0.7


@pytest.mark.parametrize("base_sensor", [True, False])
def test_a_push_that_fits_imperfectly_is_one_contact(scene_of, base_sensor):
    """A palm, which twists a little, on sensors with 2% more gain error than the filter is told."""
    for seed in range(8):
        scene = scene_of(seed, base_sensor, lasting=0.08)
        body = 4 + seed % 4
        push, arm = scene.push(body), scene.rng.normal(scale=0.005, size=3)
        couple = contact_residual(scene.channels, scene.poses, body, push.place + arm, push.force)
        residual = couple * scene.rng.normal(1, 0.02, len(couple))
        assert {len(result) for result in scene.run(lambda t, residual=residual: residual, 0.5)} == {1}


def test_from_joint_torques_the_belief_is_the_exhaustive_one_and_knows_how_sure_it_is(scene_of, arm, surface):
    shares, stated, found = [], [], []
    for seed in range(60):
        scene = scene_of(seed, False, lasting=0.1)
        push, contact_filter = scene.push(2 + seed % 6), scene.filter(min_force=0.1)
        observations = list(scene.observations(lambda t, push=push: push.residual, 0.25))
        (contact,) = [contact_filter.step(observation) for observation in observations][-1]
        posterior = body_posterior(arm, surface, observations)
        shares.append(posterior[arm.links[contact.link][0]] / posterior.max())
        stated.append(contact.probability)
        found.append(cm(contact, push) < 2)
        assert np.linalg.eigvalsh(contact.covariance).min() > 0
    assert np.mean(shares) > 0.95
    assert abs(np.mean(stated) - np.mean(found)) < 0.1
    assert np.corrcoef(stated, found)[0, 1] > 0.3


@pytest.mark.parametrize("sensors", ["joints and wrist", "base"])
def test_the_filter_and_geometry_work_from_any_table_of_channels(scene_of, arm, sensors):
    wrist = Channels(np.arange(1, 14).clip(max=7), np.vstack([arm.chain.twists, np.eye(6)]))
    channels, errors = Channels(np.zeros(6, np.int64), np.eye(6)) if sensors == "base" else wrist, []
    for seed in range(8):
        scene = scene_of(seed, channels=channels)
        push = scene.push(7)
        (contact,) = scene.run(lambda t, push=push: push.residual, 0.2)[-1]
        assert contact.kind == "push"
        errors.append(cm(contact, push))
    assert np.median(errors) < (0.6 if sensors == "base" else 0.3)


def test_a_push_on_a_sharp_edge_keeps_its_force(scene_of, surface):
    """It may be more than a right angle from the mean normal there."""
    scene, errors = scene_of(0), []
    for face in np.argsort(np.sum(surface.normals * surface.pads[:, :3], axis=1) + (surface.bodies < 3))[:5]:
        body = int(surface.bodies[face])
        place = in_root(scene.poses, np.array(body), surface.centres[face])
        force = -18 * scene.poses[body, :3, :3] @ surface.normals[face]
        residual = contact_residual(scene.channels, scene.poses, body, place, force)
        (contact,) = scene.run(lambda t, residual=residual: residual, 0.2)[-1]
        errors.append(np.linalg.norm(contact.force - force))
    assert max(errors) < 0.5


def test_one_channel_s_error_is_a_lasting_fault_however_slowly_it_grows(scene_of):
    scene = scene_of(0)
    results = scene.run(lambda t: 8.0 * min(t, 1.0) * np.eye(13)[-1], 1.5, scene.filter(max_contacts=1))
    assert [] not in results[100:]
    assert results[-1].name == "unexplained"


def test_what_no_push_explains_is_a_fault_from_first_to_last(scene_of):
    scene = scene_of(0)
    results = scene.run(lambda t: 8.0 * np.eye(13)[-1], 0.3)
    assert all(isinstance(result, Fault) for result in results)
    assert (results[0].passing, results[-1].name) == (True, "unexplained")


@pytest.mark.parametrize("base_sensor", [True, False])
def test_any_large_residual_gets_a_contact_or_a_fault(scene_of, base_sensor):
    for seed in range(10):
        scene = scene_of(seed, base_sensor)
        residuals = scene.rng.normal(size=(5, len(scene.scales))) * 10 ** scene.rng.uniform(0.7, 4, (5, 1))
        results = scene.run(lambda t, residuals=residuals: residuals[int(t / 0.04)], 0.2)
        assert [] not in results
        contacts = [contact for result in results if isinstance(result, list) for contact in result]
        assert all(np.isfinite([*c.position, *c.force, c.probability]).all() for c in contacts)


def test_repeated_and_late_samples_change_nothing(scene_of):
    scene = scene_of(0)
    push, contact_filter = scene.push(5), scene.filter()
    observations = list(scene.observations(lambda t: push.residual, 0.2))
    results = [contact_filter.step(observations[i]) for i in (*range(30), 29, 29, 27, *range(30, 40))]
    assert ids(results) == [[0]] * 43
    assert cm(results[-1][0], push) < 0.5


class Silent:
    def ask(self, request):
        return True

    def answer(self):
        return None


def broken(scene, error):
    def draw(*arguments):
        raise error

    scene.sampler.source.draw = draw
    return scene.sampler, scene.sampler


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("trouble", ["silent", "raises", "raises on its thread", "thread dies"])
def test_without_proposals_a_touch_is_a_fault(scene_of, trouble):
    scene = scene_of(0)
    proposer = {
        "silent": Silent,
        "raises": lambda: InlineProposer(*broken(scene, ValueError)),
        "raises on its thread": lambda: ThreadedProposer(*broken(scene, ValueError)),
        "thread dies": lambda: ThreadedProposer(*broken(scene, SystemExit)),
    }[trouble]()
    push = scene.push(5)
    results = scene.run(lambda t: push.residual, 0.3, scene.filter(proposer))
    assert all(isinstance(result, Fault) for result in results)
    assert (results[-1].name, results[-1].passing) == ("no_proposals", False)
    getattr(proposer, "close", lambda: None)()


def test_a_sampler_that_falls_silent_leaves_no_all_clear(scene_of):
    scene = scene_of(0)
    proposer = InlineProposer(scene.sampler, scene.sampler)
    first, second, contact_filter = scene.push(3), scene.push(7), scene.filter(proposer)
    scene.run(lambda t: first.residual, 0.2, contact_filter)
    proposer.ask = lambda request: True
    assert [] not in [contact_filter.step(o) for o in scene.observations(lambda t: second.residual, 0.5, 0.2)]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_thread_that_died_is_replaced_and_its_late_answers_are_used(scene_of):
    scene = scene_of(0)
    draw, died = scene.sampler.source.draw, threading.Event()

    def die_once(*arguments):
        if not died.is_set():
            died.set()
            raise SystemExit
        return draw(*arguments)

    scene.sampler.source.draw = die_once
    proposer, push = ThreadedProposer(scene.sampler, scene.sampler), scene.push(5)
    contact_filter = scene.filter(proposer)
    for observation in scene.observations(lambda t: push.residual, 600.0):
        if isinstance(result := contact_filter.step(observation), list):
            break
        time.sleep(0.002)
    proposer.close()
    assert cm(result[0], push) < 1.0


def test_a_push_whose_line_meets_a_held_load_may_be_on_that_load(scene_of):
    scene = scene_of(0)
    push, pose = scene.push(7), scene.poses[7]
    line = -push.force / np.linalg.norm(push.force)
    on_line = (push.place + 0.08 * line - pose[:3, 3]) @ pose[:3, :3]
    observations, answers = list(scene.observations(lambda t: push.residual, 0.2)), []
    for load in (None, on_line, on_line + 0.2 * np.cross(line, [0.6, 0.0, 0.8]) @ pose[:3, :3]):
        contact_filter = scene.filter()
        answers += [contact_filter.step(o._replace(load=load)) for o in observations][-1]
    bare, held, beside = answers
    assert min(bare.probability, beside.probability) > 0.9
    assert held.probability < 0.3
    assert line @ held.covariance @ line > 0.08**2
