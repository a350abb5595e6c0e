"""No command overwrites an input or leaves files behind, and a bad disk gets no traceback."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import mujoco
import pytest
import trimesh
from support import command, edited_urdf, empty_home, entry_point, samples_of

from contact_flow_filter import reference_urdf
from contact_flow_filter.cli.housekeeping import log_mujoco_warnings
from contact_flow_filter.errors import ContactFlowError
from contact_flow_filter.files import replacing, shipped_models
from contact_flow_filter.simulation.bags import as_messages, write_bag

URDF = "--urdf", reference_urdf()


@pytest.fixture(scope="module")
def packed(arm, tmp_path_factory):
    path = tmp_path_factory.mktemp("packed") / "bag"
    write_bag(path, as_messages(samples_of(trials=1)[:300], arm.joint_names), "sqlite3", "file")
    return path


@pytest.fixture
def home(packed, tmp_path, monkeypatch):
    """With one input of each kind, and other names for some."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    shutil.copytree(packed, "bag")
    shutil.copy(next(packed.glob("*.zstd")), "nameless")
    for name in ("skin.stl", "hull.stl", "skin.bin"):
        trimesh.creation.box().export(name, "stl")
    meshes = '<visual><geometry><mesh filename="skin.stl"/></geometry></visual>'
    meshes += '<collision><geometry><mesh filename="hull.stl"/></geometry></collision></link>'
    edited_urdf(tmp_path, lambda text: text.replace("</link>", meshes, 1), "a.urdf")
    for name in ("model.onnx", "calibration.yaml"):
        (tmp_path / name).write_text("precious")
    for name in ("params.yaml", "contact-flow-filter-demo.html", "checkpoint.safetensors"):
        (tmp_path / name).write_text("/**: {ros__parameters: {seed: 1}}")
    macros = '<robot name="a" xmlns:xacro="http://www.ros.org/wiki/xacro"><xacro:include filename="a.urdf"/>'
    macros += """<xacro:property name="p" value="${xacro.load_yaml('params.yaml')}" lazy_eval="false"/>"""
    (tmp_path / "a.xacro").write_text(macros + "</robot>")
    os.symlink("a.urdf", "soft.csv")
    os.link("a.urdf", "hard.csv")
    os.symlink("bag", "other")
    return tmp_path


@pytest.mark.parametrize(
    "line",
    [
        "replay bag -p urdf:=~/a.urdf --csv {home}/a.urdf",
        "replay bag --urdf a.urdf --csv=~/a.urdf",
        "replay bag --urdf a.urdf --csv soft.csv",
        "replay bag --urdf soft.csv --report a.urdf",
        "replay bag --urdf a.urdf --csv hard.csv",
        "replay bag --urdf a.urdf --csv new/../a.urdf",
        "replay bag --urdf a.urdf --csv skin.stl",
        "replay bag --urdf a.urdf --csv hull.stl",
        "replay bag --urdf a.urdf --csv skin.bin",
        "replay bag --urdf a.urdf --csv bag/bag.db3.zstd",
        "replay bag/metadata.yaml --urdf a.urdf --csv other/bag.db3.zstd",
        "replay bag/bag.db3.zstd --urdf a.urdf --csv bag/metadata.yaml",
        "replay bag --urdf a.urdf --csv bag/bag_1.db3",
        "replay nameless --urdf a.urdf --csv nameless",
        "replay bag --urdf a.urdf -p flow.model:=~/model.onnx --csv model.onnx",
        "replay bag --urdf a.urdf -p calibration:=~/calibration.yaml --report calibration.yaml",
        "replay bag --urdf a.urdf --params ~/params.yaml --csv params.yaml",
        "replay bag --urdf a.urdf --csv out --report ~/out",
        "calibrate bag --urdf a.urdf --params params.yaml --out ~/params.yaml",
        "calibrate bag --urdf a.urdf --out skin.stl",
        "calibrate bag --urdf a.urdf --out bag/metadata.yaml",
        "calibrate bag --urdf a.xacro --out a.urdf",
        "calibrate bag --urdf a.xacro --out params.yaml",
        "demo --params contact-flow-filter-demo.html",
        "train --urdf a.urdf --params checkpoint.safetensors --out ~",
    ],
)
def test_no_output_overwrites_an_input(home, invoke, line):
    def on_disk():
        return {path: path.is_file() and path.read_bytes() for path in home.rglob("*")}

    before = on_disk()
    with pytest.raises(ContactFlowError, match="overwrite"):
        invoke(*(word.format(home=home) for word in line.split()))
    assert on_disk() == before


def test_no_output_overwrites_a_shipped_model(packed, invoke, tmp_path):
    try:
        os.link(shipped_models()[0], tmp_path / "out.csv")  # so that a failure here spoils nothing
    except OSError:
        pytest.skip("The scratch folder is on another disk")
    with pytest.raises(ContactFlowError, match="overwrite"):
        invoke("replay", packed, *URDF, "--csv", tmp_path / "out.csv")


@pytest.mark.parametrize("name", ["urdf", "calibration", "flow.model"])
def test_a_home_folder_that_does_not_exist_is_named(packed, invoke, name):
    arm = URDF if name != "urdf" else ()
    with pytest.raises(ContactFlowError, match="~no-such-user/file"):
        invoke("replay", packed, *arm, "-p", f"{name}:=~no-such-user/file", "--csv", os.devnull)


def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "out").touch(0o600)
    with replacing(tmp_path / "out") as scratch:
        scratch.write_text("new")
    assert (tmp_path / "out").stat().st_mode & 0o777 == 0o600


def test_an_empty_home_gets_only_our_cache(packed, tmp_path):
    """`command` holds the other commands to this too, wherever they are tested."""
    with empty_home() as environment:
        outputs = "--csv", "a.csv", "--report", "a.html"
        assert command("replay", packed, *URDF, *outputs, cwd=tmp_path, env=environment).returncode == 0
    assert sorted(os.listdir(tmp_path)) == ["a.csv", "a.html"]


def test_an_unstable_simulation_writes_no_log_file(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    log_mujoco_warnings()
    ball = '<mujoco><worldbody><body><joint/><geom size="1"/></body></worldbody></mujoco>'
    data = mujoco.MjData(model := mujoco.MjModel.from_xml_string(ball))
    data.qvel[0] = 1e99
    mujoco.mj_step(model, data)
    assert "unstable" in caplog.text
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(("theirs", "expected"), [({}, "1"), ({"ORT_DISABLE_TELEMETRY": "0"}, "0")])
def test_telemetry_is_off_before_any_of_our_modules_runs_unless_the_user_chose(theirs, expected):
    program = "import os, sys, contact_flow_filter\n"
    program += "print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    with empty_home() as environment:
        said = subprocess.check_output([sys.executable, "-c", program], env=environment | theirs, text=True)
    assert said.split() == [expected, "False"]


def test_sigterm_leaves_no_scratch_files(packed, tmp_path):
    (tmp_path / "a.html").write_text("precious")
    os.mkfifo(tmp_path / "pipe")  # no one reads it, so the replay cannot end by itself
    arguments = "replay", packed, *URDF, "--csv", tmp_path / "pipe", "--report", tmp_path / "a.html"
    line = [*entry_point("cli.main", "main"), *arguments]
    with empty_home() as environment, subprocess.Popen(line, env=environment, stderr=subprocess.PIPE) as run:
        while run.poll() is None and len(os.listdir(tmp_path)) == 2:
            time.sleep(0.01)
        run.terminate()
        assert b"Traceback" not in run.communicate(timeout=60)[1]
    assert run.returncode == -signal.SIGTERM
    assert sorted(os.listdir(tmp_path)) == ["a.html", "pipe"]
    assert (tmp_path / "a.html").read_text() == "precious"


@pytest.mark.parametrize(
    ("room", "named"), [(10**4, r"a copy of .*bag\.db3\.zstd.*TMPDIR"), (10**6, r"Cannot write .*a\.html")]
)
def test_a_full_disk_is_named_and_nothing_is_lost(packed, invoke, tmp_path, room, named):
    for name in ("a.csv", "a.html"):
        (tmp_path / name).write_text("precious")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(ContactFlowError, match=named):
            invoke("replay", packed, *URDF, "--csv", tmp_path / "a.csv", "--report", tmp_path / "a.html")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"] * 2


def test_of_two_outputs_the_full_one_is_named(packed, invoke, tmp_path):
    with pytest.raises(ContactFlowError, match="Cannot write /dev/full: No space"):
        invoke("replay", packed, *URDF, "--csv", "/dev/full", "--report", tmp_path / "a.html")
    assert os.listdir(tmp_path) == []
