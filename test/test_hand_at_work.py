"""The estimator with fingers that move, tools that come and go, and loads that are picked up."""

from dataclasses import replace

import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from support import estimator_with, fault_names, phantoms, run, samples_of

from contact_flow_filter import ContactFlowError, Fault, Payload, Settings, Tool, reference_urdf
from contact_flow_filter.cli.replay import Outputs, run_replay
from contact_flow_filter.recording.bag import Bag
from contact_flow_filter.regions.definition import Region
from contact_flow_filter.robot.channels import channels_of, contact_residual
from contact_flow_filter.robot.dynamics import Dynamics
from contact_flow_filter.robot.kinematics import body_poses
from contact_flow_filter.robot.links import link_pose
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.simulation.bags import as_messages, write_bag
from contact_flow_filter.simulation.scenarios import SCENARIOS
from contact_flow_filter.simulation.simulator import IDEAL

POSE = np.array([0.3, 0.5, -0.2, -1.4, 0.4, 1.1, 0.2])
SLOWER = replace(IDEAL, joint_rate=250)


class StillArm:
    """An estimator on an arm that stands in `POSE`, with large biases."""

    def __init__(self, estimator):
        self.estimator, self.time, self._rng = estimator, 0.0, np.random.default_rng(0)
        self._loads = Dynamics(estimator.arm, (0, 0, -9.81)).terms(POSE, 0 * POSE)[1] + 0.4

    def hold(self, seconds, link="", point=(0, 0, 0), force=(0, 0, 0)):
        """The point and the force are in the link. Returns every answer."""
        estimator, arm, loads, answers = self.estimator, self.estimator.arm, self._loads, []
        if link:
            pose = link_pose(arm, POSE, None, link, estimator.finger_shifts)
            at = channels_of(arm, Settings()), body_poses(*arm.chain, POSE), arm.links[link][0]
            loads = loads - contact_residual(*at, pose[:3, :3] @ point + pose[:3, 3], pose[:3, :3] @ force)
        for _ in range(round(seconds / 0.002)):
            self.time += 0.002
            read = loads + 0.01 * self._rng.normal(size=13)
            estimator.add_wrench(self.time, -read[:6])
            answers.append(estimator.add_joints(self.time, POSE, read[6:], 0 * POSE))
        return answers


def test_a_tool_is_attached_and_removed_without_losing_the_zero():
    still = StillArm(estimator := estimator_with())
    still.hold(0.8)
    (before,) = still.hold(0.3, "flange", (0, 0, 0), (0, 0, -15))[-1]
    still.hold(0.3)
    estimator.attach(Tool(shape="box 0.04 0.04 0.2", name="probe", link="flange", xyz=(0, 0, 0.1)))
    answers = still.hold(0.02) + still.hold(0.3, "probe", (0.02, 0, 0.07), (-15, 0, 0))
    assert answers[0] == []
    assert "zeroing" not in {answer.name for answer in answers if isinstance(answer, Fault)}
    (on_tool,) = answers[-1]
    assert (on_tool.link, on_tool.kind, on_tool.id > before.id) == ("probe", "push", True)
    np.testing.assert_allclose(on_tool.point_in_link, [0.02, 0, 0.07], atol=0.01)
    with pytest.raises(ContactFlowError):
        estimator.attach(Tool(shape="box 1"))
    assert still.hold(0.01, "probe", (0.02, 0, 0.07), (-15, 0, 0))[-1][0].id == on_tool.id
    still.hold(0.3)
    estimator.detach()
    assert still.hold(0.01)[0] == []
    assert [contact.link for contact in still.hold(0.3, "flange", (0, 0, 0), (0, 0, -15))[-1]] == ["link_7"]


def test_a_push_and_a_button_on_a_finger_follow_its_joint(published, tmp_path):
    spot, regions = (0.009, 0.012, 0.03), tmp_path / "regions.yaml"
    regions.write_text(Region(name="nail", link="panda_leftfinger", point=spot, radius=0.02).to_yaml())
    still = StillArm(estimator := estimator_with(published["panda"], regions__file=str(regions)))
    still.hold(0.8)
    for width in (0.02, 0.04):  # closing would make it doubt the weight in the hand
        estimator.add_other_joints(still.time, {"panda_finger_joint1": width})
        (contact,) = still.hold(0.4, "panda_leftfinger", spot, (-15, 0, 0))[-1]
        assert contact.link == "panda_leftfinger"
        np.testing.assert_allclose(contact.point_in_link, spot, atol=0.008)
        assert estimator.buttons().pressed == {"nail": True}
        still.hold(0.4)


def test_with_no_fingers_a_load_is_a_payload_only_if_it_is_expected():
    samples, estimator = samples_of(SCENARIOS["pick"], 1, 0, SLOWER), estimator_with()
    carried, results = samples[1750], run(samples[:1750], estimator)
    assert estimator.payload.mass == pytest.approx(carried.load.mass, rel=0.05, abs=0.05)
    results += run(samples[1750:], estimator)
    assert (phantoms(samples, results), fault_names(results), estimator.payload.mass) == (0, set(), 0)
    unannounced = [sample._replace(cue=False) for sample in samples[:1000]]
    assert run(unannounced)[-1] != []
    estimator.carry(Payload(mass=1.5, com=(0, 0, 0.1)))
    assert (estimator.payload.mass, *estimator.payload.com) == pytest.approx((1.5, 0, 0, 0.1))


def test_replay_takes_the_fingers_sign_and_writes_the_payload(published, tmp_path):
    samples = samples_of(SCENARIOS["pick"], 1, 0, SLOWER, published["panda"])[:1280]
    assert not any(sample.cue or sample.contacts for sample in samples)
    write_bag(tmp_path / "bag", as_messages(samples, [f"panda_joint{i}" for i in range(1, 8)]))
    urdf, out = Urdf.from_file(published["panda"]), tmp_path / "out.mcap"
    run_replay(Bag(tmp_path / "bag"), urdf, Settings(), Outputs(mcap=out))
    with AnyReader([out]) as reader:
        payloads, contacts = (
            [
                reader.deserialize(data, c.msgtype)
                for c, _, data in reader.messages(reader.topics[topic].connections)
            ]
            for topic in ("/payload", "/contacts")
        )
    assert not any(message.joint_names for message in contacts)
    assert (payloads[0].inertia.m, payloads[-1].header.frame_id) == (0, "panda_link7")
    assert payloads[-1].inertia.m == pytest.approx(samples[-1].load.mass, rel=0.05, abs=0.05)


@pytest.mark.parametrize("name", ["pick", "pick-lift", "pick-wall"])
def test_the_simulated_base_bears_the_load_and_the_contact(name):
    samples = samples_of(SCENARIOS[name], 1, 1, replace(SLOWER, noise=(0, 0, 0)), reference_urdf())
    weights = np.array([-s.wrench[2] + sum(c.force[2] for c in s.contacts) for s in samples]) / 9.81
    masses = np.array([sample.load.mass for sample in samples])
    assert 0.2 <= masses.max() <= 2
    assert (masses[0], masses[-1], sum(sample.cue for sample in samples)) == (0, 0, 2)
    assert np.mean((weights - weights[0])[masses == masses.max()]) == pytest.approx(masses.max(), abs=0.03)
    assert all(sample.load.mass > 0 for sample in samples if sample.contacts)
    assert max(np.linalg.norm(c.force) for sample in samples for c in sample.contacts) > 9
