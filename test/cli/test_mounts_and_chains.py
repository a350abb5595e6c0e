"""The commands, on descriptions that hold more than the arm. They run in this process, to share its start."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from descriptions import CLEAN, JOINTS, PLACE, TWO_ARMS, carried, clean_samples, read

from contact_flow_filter import Settings
from contact_flow_filter.cli.replay import Outputs, run_replay
from contact_flow_filter.errors import RobotError
from contact_flow_filter.recording.bag import Bag
from contact_flow_filter.recording.inspection import inspect
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.simulation.bags import as_messages


def publishing(names, values, together=False, every=20):
    """More joints, with no effort: in the arm's own messages, or in others that repeat the arm's joints."""

    def edit(messages):
        for number, (stream, message) in enumerate(messages):
            if not (stream == "joint_states" and together):
                yield stream, message
            if stream == "joint_states" and (together or number % every == 0):
                more = {"name": [*message.name, *names], "position": np.append(message.position, values)}
                yield (
                    "joint_states",
                    replace(message, **more, effort=message.effort if together else np.zeros(0)),
                )

    return edit


def replayed(bag, text, folder):
    run_replay(Bag(bag, "/joint_states", "/base_wrench"), read(text), Settings(), Outputs(folder / "out.csv"))
    with (folder / "out.csv").open() as file:
        return list(csv.DictReader(file))


def last_point(rows):
    return np.array([float(rows[-1][axis]) for axis in "xyz"])


@pytest.fixture(scope="module")
def samples():
    return clean_samples()[:2100]


@pytest.mark.parametrize("together", [False, True])
def test_replay_follows_a_lift(make_bag, samples, together, tmp_path):
    bag = make_bag(samples, edit=publishing(["carrier"], [0.4], together))
    expected = PLACE[:3, :3] @ samples[-1].contacts[0].position + PLACE[:3, 3] + [0, 0, 0.4]
    np.testing.assert_allclose(last_point(replayed(bag, carried("prismatic"), tmp_path)), expected, atol=0.01)


def test_replay_takes_the_arm_that_the_bag_has(make_bag, samples, tmp_path):
    bag = make_bag(samples)
    assert replayed(bag, TWO_ARMS, tmp_path) == replayed(bag, CLEAN, tmp_path)

    def both(messages):
        for stream, message in messages:
            yield stream, message
            if stream == "joint_states":
                yield "joint_states", replace(message, name=[f"other_{name}" for name in JOINTS])

    with pytest.raises(RobotError, match="2 chains"):
        replayed(make_bag(samples[:50], edit=both), TWO_ARMS, tmp_path)


def test_check_names_a_lift_that_is_not_published(samples):
    arm, messages = Arm(read(carried("prismatic"))), list(as_messages(samples[:1700], JOINTS))

    def faults(messages):
        return [finding.text for finding in inspect(arm, Settings(), messages) if finding.level == "FAULT"]

    assert "topics.other_joint_states" in faults(messages)[0]
    assert faults(list(publishing(["carrier"], [0.4])(messages))) == []
