import subprocess
import sys
import time

import numpy as np
import pytest
from support import command, entry_point

from contact_flow_filter import reference_urdf
from contact_flow_filter.errors import ModelError
from contact_flow_filter.flow.runtime import open_model
from contact_flow_filter.robot.channels import Channels, contact_residual
from contact_flow_filter.settings import FlowSettings

torch = pytest.importorskip("torch")

from contact_flow_filter.training import data, loop, network, prepared, shortcut  # noqa: E402


@pytest.fixture(scope="module")
def arrays(arm, surface):
    return prepared.prepare(arm, surface)


@pytest.fixture(scope="module")
def batch(arrays):
    torch.manual_seed(0)
    return data.ContactData(arrays, torch.device("cpu")).draw(2000)


def test_the_data_obey_the_filter_s_physics(batch):
    dual = batch.bodies[:, 0] != batch.bodies[:, 1]
    assert dual.float().mean() == pytest.approx(data.DUAL_SHARE, abs=0.04)
    assert 0.05 < 1 - batch.has_wrench.mean() < 0.3
    assert batch.residual[:, :3].norm(dim=1).max() > 100
    twists = np.tile([0.0, 0, 0, 0, 0, 1], (7, 1))
    for row in torch.where(~dual)[0][:100]:
        poses, body, residual = (
            batch.poses[row].double().numpy(),
            int(batch.bodies[row, 0]),
            batch.residual[row].double().numpy(),
        )
        point = poses[body, :3, :3] @ batch.points[row, 0].numpy() + poses[body, :3, 3]
        expected = contact_residual(
            Channels(np.arange(-5, 8).clip(0), np.vstack([np.eye(6), twists])),
            poses,
            body,
            point,
            residual[:3],
        )
        np.testing.assert_allclose(residual, expected, atol=30 * float(batch.noise[row]) + 1e-3)


def test_samples_ignore_the_mounting_and_the_scale_of_the_forces(arrays, batch):
    torch.manual_seed(0)
    sampler = shortcut.Sampler(network.FlowNetwork(arrays, network.SIZES["tiny"]), 2)
    poses, residual, noise = batch.poses[:1], batch.residual[:1], batch.noise[:1]
    draws = torch.ones(1, 1), torch.rand(50), torch.randn(50, 2, 3)
    move = torch.eye(4)
    move[:3, :3], move[:3, 3] = (
        torch.linalg.matrix_exp(torch.linalg.cross(torch.eye(3), torch.randn(1, 3))),
        torch.randn(3),
    )
    force = residual[:, :3] @ move[:3, :3].T
    moment = residual[:, 3:6] @ move[:3, :3].T + torch.linalg.cross(move[None, :3, 3], force)
    bodies, points = sampler(poses, residual, noise, *draws)
    moved = sampler(move @ poses, 3 * torch.cat([force, moment, residual[:, 6:]], dim=1), 3 * noise, *draws)
    assert (points - moved[1]).abs().median() < 1e-4
    single = bodies[:, 0] == bodies[:, 1]
    assert single.any()
    assert torch.equal(points[single, 0], points[single, 1])


def test_training_lowers_the_loss_and_resumes(arrays, batch, tmp_path):
    def fresh(size="tiny"):
        torch.manual_seed(0)
        return loop.Training(network.FlowNetwork(arrays, network.SIZES[size]), arrays, 0)

    training, checkpoint = fresh(), tmp_path / "checkpoint"
    before = shortcut.flow_loss(training.network.cpu(), batch)
    training.network.to(training.device)
    training.run(4, checkpoint)
    assert shortcut.flow_loss(training.network.cpu(), batch) < before
    resumed = fresh()
    resumed.run(4, checkpoint)
    assert resumed.observations == training.observations
    assert all(map(torch.equal, resumed.network.cpu().parameters(), training.network.parameters()))
    with pytest.raises(ModelError, match="--size"):
        fresh("small").run(4, checkpoint)


def test_train_survives_a_kill_and_writes_a_model_that_runs(arm, tmp_path):
    arguments = ["train", "--urdf", reference_urdf(), "--out", tmp_path, "--size", "tiny", "--minutes", "0.1"]
    with subprocess.Popen([*entry_point("cli.main", "main"), *arguments]) as process:
        while not (tmp_path / "checkpoint.safetensors").exists() and process.poll() is None:
            time.sleep(0.05)
        process.kill()
    done = command(*arguments, "--notes", "a test")
    assert done.returncode == 0, done.stderr
    card = open_model(arm, FlowSettings(model=str(tmp_path / "model.onnx"))).card
    assert (card.arm, card.notes, card.training["size"]) == ("reference_arm", "a test", "tiny")
    assert card.scores["m_rmse_cm_1"] < card.scores["raw_m_rmse_cm_1"]
    assert str(reference_urdf().parents[1]).encode() not in (tmp_path / "model.onnx").read_bytes()


def test_training_needs_no_robotics_library():
    program = (
        "import sys, contact_flow_filter.training.loop, contact_flow_filter.training.export;"
        "print({'pinocchio', 'numba', 'trimesh', 'mujoco'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
