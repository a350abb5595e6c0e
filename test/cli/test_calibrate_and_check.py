import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import FREE, assert_tracks, changed, command, edited_urdf, estimator_with, run, samples_of

from contact_flow_filter import Settings, reference_urdf
from contact_flow_filter.errors import ModelError
from contact_flow_filter.recording.bag import Bag
from contact_flow_filter.recording.inspection import inspect
from contact_flow_filter.simulation.simulator import IDEAL, ROUGH

URDF = "--urdf", reference_urdf()
STORED = Path(__file__).with_name("calibration-version-1.yaml")


@pytest.fixture(scope="module")
def free_bag(make_bag):
    """The wrench comes 2 ms late."""
    samples = samples_of(FREE, 10, installation=ROUGH)
    return make_bag(
        [late._replace(wrench=early.wrench) for early, late in zip(samples, samples[2:], strict=False)]
    )


@pytest.fixture(scope="module")
def calibration(free_bag, tmp_path_factory):
    path = tmp_path_factory.mktemp("calibration") / "arm.yaml"
    done = command("calibrate", free_bag, *URDF, "--out", path)
    assert (done.returncode, "warning" in done.stderr) == (0, False)
    assert "smallest force" in done.stdout
    return path


def test_calibration_finds_the_masses_and_the_delay(calibration):
    document = yaml.safe_load(calibration.read_text())
    report, delays = document["report"], document["delays"]
    assert np.linalg.norm(report["held_out_rms_after"]) < 0.4 * np.linalg.norm(report["held_out_rms_before"])
    assert delays["wrench"] - delays["effort"] == pytest.approx(0.002, abs=0.0005)
    assert 0.1 < report["smallest_force"] < 2


def test_a_calibration_of_format_version_1_opens_and_serves():
    samples = samples_of(installation=ROUGH)
    assert_tracks(samples, run(samples, calibration=str(STORED)), 0.25, 0.6)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text.replace("0.228", "0.26"), "another arm"),
        (lambda text: text.replace("5.688888", "6.5"), "other masses"),
    ],
)
def test_a_calibration_of_another_arm_is_refused(calibration, tmp_path, edit, message):
    with pytest.raises(ModelError, match=message):
        estimator_with(edited_urdf(tmp_path, edit), calibration=str(calibration))


def test_a_calibration_for_another_sensor_pose_is_refused(calibration):
    with pytest.raises(ModelError, match=r"wrench_sensor\.xyz"):
        estimator_with(calibration=str(calibration), wrench_sensor__xyz=[0, 0, -0.05])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:3000], "not a whole calibration"),
        (lambda text: "", "not a whole calibration"),
        (lambda text: text.replace("format_version: 2", "format_version: 3"), "newer release"),
    ],
)
def test_a_spoilt_calibration_is_refused(calibration, tmp_path, edit, message):
    (tmp_path / "c.yaml").write_text(edit(calibration.read_text()))
    with pytest.raises(ModelError, match=message):
        estimator_with(calibration=str(tmp_path / "c.yaml"))


def test_poor_motion_is_named(make_bag, tmp_path):
    still = samples_of(replace(FREE, length=5.0, varying=False), 1)[1600:]
    done = command("calibrate", make_bag(still), *URDF, "--out", tmp_path / "c.yaml")
    assert done.returncode == 0
    assert re.search("too poor.*joint_7", done.stderr)


def test_a_reversed_sign_is_not_calibrated_away(free_bag, tmp_path):
    done = command("calibrate", free_bag, *URDF, "--out", tmp_path / "c.yaml", "-p", "effort_sign:=-1")
    assert (done.returncode, "effort_sign" in done.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_check_passes_a_good_set_up(free_bag):
    done = command("check", free_bag, *URDF)
    assert done.returncode == 0, done.stdout
    assert "1000 Hz" in done.stdout
    assert "500 Hz" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["-p", "effort_sign:=-1"], "effort_sign"),
        (["-p", "wrench_sensor.sign:=-1"], "wrench_sensor.sign"),
        (["-p", "gravity:=[9.81,0,0]"], "gravity"),
        (["--wrench-topic", "/ft"], "/base_wrench"),
        (["--urdf", "nowhere.urdf"], "nowhere.urdf"),
    ],
)
def test_check_names_the_setting(free_bag, arguments, remedy):
    done = command("check", free_bag, *URDF, "--end", "8", *arguments)
    assert done.returncode == 1
    assert any(line.startswith("FAULT") and remedy in line for line in done.stdout.splitlines()), done.stdout


def test_check_finds_the_sensor_s_pose(make_bag):
    turned = replace(IDEAL, sensor_xyz=(0.0, 0.0, -0.05), sensor_rpy=(0.0, 0.0, 1.57))
    done = command("check", make_bag(samples_of(FREE, 6, installation=turned)), *URDF)
    xyz, rpy = map(yaml.safe_load, re.findall(r":=(\[.*?\])", done.stdout))
    np.testing.assert_allclose(xyz, turned.sensor_xyz, atol=0.015)
    np.testing.assert_allclose(rpy, turned.sensor_rpy, atol=0.02)


@pytest.mark.parametrize(
    ("field", "change", "cause"),
    [
        ("effort", lambda s: s.effort + np.eye(7)[1] * 8, "seems touched"),
        ("effort", lambda s: s.effort * (np.arange(7) != 3), "joint_4 is frozen"),
        ("effort", lambda s: 0 * s.effort, "brakes"),
        ("wrench", lambda s: np.ones(6), "wrench is frozen"),
    ],
)
def test_check_fails_where_the_estimator_would_be_wrong_or_blind(arm, make_bag, field, change, cause):
    samples = changed(samples_of(FREE, 2, installation=replace(IDEAL, joint_rate=200)), field, change, 1.8)
    messages = list(Bag(make_bag(samples), "/joint_states", "/base_wrench").messages())
    faults = [found.text for found in inspect(arm, Settings(), messages) if found.level == "FAULT"]
    assert len(faults) == 1
    assert cause in faults[0]


def test_check_names_a_slow_republish(make_bag):
    done = command("check", make_bag(samples_of(FREE, 4)[::33]), *URDF, "-p", "use_base_wrench:=false")
    assert done.returncode == 1
    assert "franka/joint_states" in done.stdout
