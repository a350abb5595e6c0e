"""The whole estimator on a simulated arm, through its public names."""

import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import (
    TWO_PUSHES,
    assert_tracks,
    edited_urdf,
    errors_cm,
    estimator_with,
    missed,
    phantoms,
    run,
    samples_of,
    settled,
)

from contact_flow_filter import ContactFlowError, Fault
from contact_flow_filter.simulation.scenarios import SCENARIOS, Scenario
from contact_flow_filter.simulation.simulator import Installation


@pytest.mark.parametrize("model", ["auto", "none"])
def test_two_contacts_come_and_go(model):
    samples = samples_of(trials=5)
    results = run(samples, flow__model=model)
    assert_tracks(samples, results, 0.1, 0.2)
    pairs = [(s, r) for s, r in settled(samples, results) if s.contacts]
    assert np.quantile(errors_cm(samples, results, 1), 0.9) < 0.6
    assert np.quantile(errors_cm(samples, results, 2), 0.75) < 1.0
    assert all(len(r) == len(s.contacts) for s, r in pairs)
    matched = [
        (t, c) for s, r in pairs if len(r) == len(s.contacts) for t, c in zip(s.contacts, r, strict=True)
    ]
    assert np.mean([t.link == c.link for t, c in matched]) > 0.9  # so the oldest is first
    assert np.median([np.linalg.norm(t.force - c.force) for t, c in matched]) < 0.6
    assert np.median([t.normal @ c.normal for t, c in matched]) > 0.99
    assert len({(t.id, c.id) for t, c in matched}) == 10


def test_three_contacts():
    samples = samples_of(Scenario(pushes=((0.3, 1.5), (0.7, 1.9), (1.1, 2.3)), length=2.5, move=1.5), 4)
    results = run(samples)
    assert all(len(r) == len(s.contacts) for s, r in settled(samples, results) if s.contacts)
    assert np.median(errors_cm(samples, results, 3)) < 0.5
    assert np.quantile(errors_cm(samples, results, 3), 0.8) < 2.0


def test_two_contacts_that_start_together():
    samples = samples_of(SCENARIOS["together"], 6)
    results = run(samples)
    assert missed(samples, results) == 0
    assert all(len(r) == 2 for s, r in settled(samples, results) if s.contacts and s.time > 4.5)
    assert np.median(errors_cm(samples, results, 2)) < 1.0


def test_a_contact_slides_across_links_under_one_id():
    samples = samples_of(SCENARIOS["sliding"], 4)
    results = run(samples)
    assert len({(c.id, c.link) for s in samples for c in s.contacts}) > 4
    assert np.median(errors_cm(samples, results, 1)) < 0.5
    assert np.quantile(errors_cm(samples, results, 1), 0.9) < 2.0
    assert len({c.id for _, r in settled(samples, results) if isinstance(r, list) for c in r}) == 4


def test_a_guiding_hand_on_a_worn_arm_is_one_grasp():
    samples = samples_of(SCENARIOS["guide"], 2, 3, Installation.worn(3))
    pairs = [(s.contacts[0], r) for s, r in settled(samples, run(samples)) if s.contacts]
    pairs = [(true, found) for true, found in pairs if true.strength > 10]
    assert (
        np.mean([[(c.kind, c.link) for c in found] == [("grasp", true.link)] for true, found in pairs]) > 0.85
    )
    assert np.median([np.linalg.norm(found[0].force - true.force) for true, found in pairs if found]) < 1.0


def test_from_joint_torques_a_guiding_hand_is_not_placed_with_false_confidence():
    samples = samples_of(SCENARIOS["guide"], 2, 3, Installation.worn(3))
    results = run(samples, use_base_wrench=False)
    pairs = [
        (s.contacts[0], c)
        for s, r in settled(samples, results)
        if s.contacts and isinstance(r, list)
        for c in r
    ]
    assert len(pairs) > 0.8 * sum(bool(sample.contacts) for sample in samples)
    assert (
        np.mean([c.probability - (np.linalg.norm(c.position - true.position) < 0.02) for true, c in pairs])
        < 0.15
    )


def test_a_gliding_force_is_reported_without_lag():
    samples = samples_of(Scenario(pushes=((0.3, 1.8),), length=2.0, move=1.5, varying=True), 7)
    pairs = [(s, r[0].force) for s, r in settled(samples, run(samples)) if s.contacts and r]
    now = np.median([np.linalg.norm(force - s.contacts[0].force) for s, force in pairs])
    earlier = [(samples[round(1000 * s.time) - 10].contacts[0].force, force) for s, force in pairs]
    assert now < 0.8 * np.median([np.linalg.norm(true - force) for true, force in earlier])


def test_joint_torques_alone_give_a_wide_belief_that_says_so():
    samples = samples_of(Scenario(pushes=((0.3, 1.0),), length=1.2, move=1.5, lever=0.2), 8)
    estimator, spreads, results = estimator_with(use_base_wrench=False), [], []
    for sample in samples:
        results += run([sample._replace(wrench=None)], estimator)
        if sample.contacts and results[-1] and round(1000 * sample.time) % 100 == 0:
            spreads.append(estimator.belief().positions.std(axis=0).max())
    assert phantoms(samples, results) == 0
    assert missed(samples, results) == 0
    assert all(len(r) == 1 for s, r in settled(samples, results) if s.contacts)
    assert max(spreads) > 0.01
    stated = np.mean(
        [r[0].probability for s, r in settled(samples, results) if s.contacts and isinstance(r, list) and r]
    )
    assert stated == pytest.approx(np.mean(errors_cm(samples, results, 1) < 2), abs=0.2)


@pytest.mark.parametrize(("base_sensor", "median", "found"), [(True, 0.5, 0.9), (False, 1.5, 0.6)])
def test_pushes_on_worn_arms_are_placed_counted_and_known_for_how_sure_they_are(base_sensor, median, found):
    errors, stated = [], []
    for seed in range(3):
        samples = samples_of(
            replace(SCENARIOS["touch"], pushes=((0.3, 1.1),), length=1.4), 3, seed, Installation.worn(seed)
        )
        results = run(samples, use_base_wrench=base_sensor)
        for sample, result in settled(samples, results, 0.2):
            if sample.contacts and isinstance(result, list) and result:
                (contact,) = result
                errors.append(100 * np.linalg.norm(contact.position - sample.contacts[0].position))
                stated.append(contact.probability)
    assert np.median(errors) < median
    assert np.mean(np.array(errors) < 2) > found
    assert np.mean(stated) == pytest.approx(np.mean(np.array(errors) < 2), abs=0.15)


@pytest.mark.parametrize("name", ["panda", "xarm7"])
def test_published_arms(published, name):
    samples = samples_of(trials=3, urdf=published[name])
    assert_tracks(samples, run(samples, urdf=published[name]))


def test_an_arm_of_six_joints(tmp_path):
    urdf = edited_urdf(
        tmp_path, lambda text: text.replace('name="joint_3" type="revolute"', 'name="joint_3" type="fixed"')
    )
    samples = samples_of(trials=3, urdf=urdf)
    assert_tracks(samples, run(samples, urdf=urdf), 0.15, 0.6)


def test_a_push_on_two_joints_with_one_origin_is_placed(tmp_path):
    def pan_and_tilt(text):
        text = re.sub(r'(name="joint_[3-7]" type=")revolute', r"\1fixed", text)
        return re.sub(r'(?s)(<joint name="joint_2".*?<origin xyz=")[^"]*', r"\g<1>0 0 0", text)

    urdf = edited_urdf(tmp_path, pan_and_tilt)
    samples = samples_of(replace(TWO_PUSHES, pushes=((0.3, 1.8),)), 1, urdf=urdf)
    results = run(samples, urdf=urdf)
    assert np.median(errors_cm(samples, results, 1)) < 2


def test_after_a_reset_the_same_samples_give_the_same_contacts():
    samples, estimator = samples_of(trials=1), estimator_with(use_base_wrench=False)
    first = run(samples, estimator)
    estimator.reset()
    places = [
        [c.position.tolist() for r in results if isinstance(r, list) for c in r]
        for results in (first, run(samples, estimator))
    ]
    assert places[0] == places[1] != []


def test_a_push_on_a_cover_that_the_urdf_lacks_is_one_contact(tmp_path):
    covered = edited_urdf(tmp_path, lambda text: text.replace('.stl"', '.stl" scale="1.3 1.3 1"'))
    samples = samples_of(replace(TWO_PUSHES, pushes=((0.3, 1.8),)), 4, urdf=covered)
    results = run(samples)
    assert (
        np.mean([isinstance(r, list) and len(r) == 1 for s, r in settled(samples, results) if s.contacts])
        > 0.95
    )
    assert np.median(errors_cm(samples, results, 1)) < 3.5


def test_a_force_under_the_least_is_not_reported():
    samples = samples_of(replace(TWO_PUSHES, forces=(6.0, 6.0), varying=False), 1)
    assert all(result == [] for result in run(samples, filter__min_force=15)[300:])
    assert len(run(samples)[2200]) == 1


def test_what_no_push_explains_is_a_fault():
    twist = np.array([0, 0, 0, 0, 0, 8.0])
    results = run(
        [
            s._replace(wrench=s.wrench + twist * min(max(s.time - 3.45, 0) / 0.05, 1))
            for s in samples_of()[:3720]
        ],
        filter__max_contacts=1,
    )
    assert results[-1].name == "unexplained"
    assert [] not in results[3500:]
    assert not any(isinstance(r, list) and r for r in results[3450:])


def test_a_fault_is_no_list():
    fault = run(samples_of()[:1])[0]
    assert isinstance(fault, Fault)
    with pytest.raises(TypeError):
        len(fault)


def test_a_wrong_shape_is_named():
    with pytest.raises(ContactFlowError, match="effort must have 7"):
        estimator_with().add_joints(0.0, np.zeros(7), np.zeros(6))


def test_nothing_is_compiled_after_start_up():
    program = """
import gc, numba
from support import *
from contact_flow_filter.observer.observer import rehearse
from contact_flow_filter.progress import no_progress
runs = [(samples_of(trials=3), estimator_with(use_base_wrench=wrench)) for wrench in (True, False)]
rehearse(runs[0][1].arm, no_progress)
def compiled():
    kernels = [k for k in gc.get_objects() if isinstance(k, numba.core.dispatcher.Dispatcher)]
    return {(k.__name__, str(s)) for k in kernels for s in k.signatures}
before = compiled()
for samples, estimator in runs:
    run(samples, estimator)
print(compiled() - before)
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=Path(__file__).parent, capture_output=True, text=True
    )
    assert done.stdout.strip() == "set()", done.stdout + done.stderr
