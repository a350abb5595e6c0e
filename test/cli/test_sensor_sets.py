"""A wrist sensor, and an arm with no joint torques, from the simulator through a bag to each command."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import yaml
from rosbags.highlevel import AnyReader
from support import FREE

from contact_flow_filter import ContactFlowError, Settings, reference_urdf
from contact_flow_filter.recording.inspection import inspect
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.links import link_pose
from contact_flow_filter.robot.surface_cache import load_surface
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.simulation.bags import as_messages, write_bag
from contact_flow_filter.simulation.scenarios import SCENARIOS
from contact_flow_filter.simulation.simulator import IDEAL, simulate

PROBE = {"tool.shape": "box 0.08 0.05 0.12", "tool.name": "probe", "tool.xyz": [0.0, 0.0, 0.06]}
WRIST = {"wrist_sensor.link": "flange"} | PROBE
SETS = {
    "joints and wrist": WRIST | {"use_base_wrench": False},
    "base and wrist": WRIST | {"use_joint_torques": False},
    "base": {"use_joint_torques": False},
}
WIPE = replace(SCENARIOS["wipe"], move=1.5, pushes=((0.3, 1.2),), length=1.3)


def options(parameters):
    return ["--urdf", reference_urdf(), *(f"-p{name}:={value}" for name, value in parameters.items())]


def simulated(parameters, scenario, trials=1):
    settings = Settings.from_parameters(parameters)
    arm = Arm.of(Urdf.from_file(reference_urdf()), settings)
    samples = list(simulate(arm, load_surface(arm), scenario, trials, 2, replace(IDEAL, joint_rate=250)))
    return arm, settings, samples


@pytest.mark.parametrize("name", SETS)
def test_replay_gives_the_contact_and_what_each_sensor_feels(name, invoke, tmp_path):
    arm, settings, samples = simulated(SETS[name], WIPE)
    write_bag(tmp_path / "bag", as_messages(samples, arm.joint_names, 0, settings.use_joint_torques))
    (tmp_path / "out").mkdir()
    paths = {kind: tmp_path / "out" / f"{kind}.{kind}" for kind in ("csv", "torques", "mcap")}
    invoke("replay", tmp_path / "bag", *options(SETS[name]), *(f"--{k}={v}" for k, v in paths.items()))
    sample = samples[600]
    (true,) = sample.contacts
    (found,), (felt,) = (
        [row for row in csv.DictReader(paths[kind].read_text().splitlines()) if row["stamp"] == "2.400000000"]
        for kind in ("csv", "torques")
    )
    assert found["link"] == true.link == ("probe" if "wrist" in name else "link_7")
    np.testing.assert_allclose([float(found[axis]) for axis in "xyz"], true.position, atol=0.02)
    assert ("joint_2" in felt, "base_fx" in felt, "wrist_fx" in felt) == tuple(
        word in name for word in ("joints", "base", "wrist")
    )
    turned = true.force @ link_pose(arm, sample.position, None, "flange")[:3, :3]
    for sensor, force in (("base", true.force), ("wrist", turned)):
        if sensor in name:
            np.testing.assert_allclose([float(felt[f"{sensor}_f{axis}"]) for axis in "xyz"], force, atol=1.5)
    with AnyReader([paths["mcap"]]) as reader:
        assert ("/external_wrist_wrench" in reader.topics) == ("wrist" in name)
        connection, _, data = next(reader.messages(reader.topics["/external_torque"].connections))
        assert len(reader.deserialize(data, connection.msgtype).effort) == 7 * ("joints" in name)


@pytest.mark.parametrize("name", ["joints and wrist", "base"])
def test_check_and_calibrate_cover_the_sensors_that_there_are(name, invoke, tmp_path, capsys):
    arm, settings, samples = simulated(SETS[name], FREE, 2)
    write_bag(tmp_path / "bag", as_messages(samples, arm.joint_names, 0, settings.use_joint_torques))
    invoke("calibrate", tmp_path / "bag", *options(SETS[name]), "--out", tmp_path / "fit.yaml")
    said = capsys.readouterr().out
    for word, row in (("joints", "joint_1 [N·m]"), ("base", "base force x"), ("wrist", "wrist moment z")):
        assert (row in said) == (word in name)
    assert max(yaml.safe_load((tmp_path / "fit.yaml").read_text())["report"]["held_out_rms_after"]) < 0.3
    calibrated = SETS[name] | {"calibration": tmp_path / "fit.yaml"}
    assert invoke("check", tmp_path / "bag", *options(calibrated)) == 0
    assert ("wrist wrench  250 Hz" in capsys.readouterr().out) == ("wrist" in name)


def test_check_names_a_reversed_wrist_sensor(surface):
    settings = Settings.from_parameters({"wrist_sensor.link": "link_7", "use_base_wrench": False})
    arm = Arm.of(Urdf.from_file(reference_urdf()), settings)
    samples = simulate(arm, surface, FREE, 3, 2, replace(IDEAL, joint_rate=100))
    messages = list(as_messages([s._replace(wrist=-s.wrist) for s in samples], arm.joint_names))
    (fault,) = [found.text for found in inspect(arm, settings, messages) if found.level == "FAULT"]
    assert "wrist_sensor.sign" in fault


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["--wrist-topic", "ft"], "wrist_sensor.link:=LINK"),
        (["-p", "wrist_sensor.link:=flange"], "/base_wrench. Choose one with --wrist-topic"),
        (["-p", "wrist_sensor.link:=flange", "--wrist-topic", "base_wrench"], "for both"),
    ],
)
def test_a_wrong_wrist_topic_is_named(bag, invoke, tmp_path, arguments, remedy):
    with pytest.raises(ContactFlowError, match=remedy):
        invoke("replay", bag, *options({}), "--csv", tmp_path / "out.csv", *arguments)
