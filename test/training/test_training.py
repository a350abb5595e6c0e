import lzma
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support import command, entry_point

from contact_flow_filter import reference_urdf
from contact_flow_filter.errors import ModelError
from contact_flow_filter.flow.runtime import open_model
from contact_flow_filter.robot.channels import Channels, contact_residual
from contact_flow_filter.settings import FlowSettings

torch = pytest.importorskip("torch")

from safetensors.torch import load_file, save_file  # noqa: E402

from contact_flow_filter.training import (  # noqa: E402
    algebra,
    checkpoint,
    data,
    loop,
    network,
    optimizer,
    prepared,
    shortcut,
)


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
    missing = 1 - batch.sensors.mean(dim=0)
    assert missing.tolist() == pytest.approx([data.JOINTS_ALONE_SHARE, data.BASE_ALONE_SHARE], abs=0.03)
    assert batch.sensors.sum(dim=1).min() == 1
    assert batch.bodies[batch.sensors[:, 0] == 0].min() == 1
    assert batch.residual[:, :3].norm(dim=1).max() > 100
    twists = np.tile([0.0, 0, 0, 0, 0, 1], (7, 1))
    channels, squares = Channels(np.arange(-5, 8).clip(0), np.vstack([np.eye(6), twists])), []
    for row in torch.where(~dual)[0][:300]:
        poses, body, residual = (
            batch.poses[row].double().numpy(),
            int(batch.bodies[row, 0]),
            batch.residual[row].double().numpy(),
        )
        point = poses[body, :3, :3] @ batch.points[row, 0].numpy() + poses[body, :3, 3]
        effects = np.array([contact_residual(channels, poses, body, point, axis) for axis in np.eye(3)])
        factor = np.linalg.qr(batch.noise[row].double().numpy()).R
        whitened = np.linalg.solve(factor.T, np.vstack([effects, residual]).T)
        squares.append(np.linalg.lstsq(whitened[:, :3], whitened[:, 3])[1][0])
    # Whitened by the stated noise, what a force at that point leaves is chi-square with 13 - 3 degrees.
    assert np.mean(squares) == pytest.approx(10, abs=0.8)
    assert max(squares) < 40


def test_the_noise_is_often_uneven_and_correlated(batch):
    covariances = batch.noise.mT @ batch.noise
    deviations = covariances.diagonal(dim1=1, dim2=2).sqrt()
    correlations = covariances / deviations[:, None] / deviations[..., None]
    assert 0.3 < (correlations.tril(-1).abs().amax(dim=(1, 2)) > 0.5).float().mean() < 0.8
    assert 0.3 < (deviations[:, 6:].amax(dim=1) > 4 * deviations[:, 6:].amin(dim=1)).float().mean() < 0.8


def test_a_gpu_s_arithmetic_gives_the_same_loss(arrays, monkeypatch):
    def loss():
        torch.manual_seed(0)
        drawn = data.ContactData(arrays, torch.device("cpu")).draw(50)
        return shortcut.flow_loss(network.FlowNetwork(arrays, network.SIZES["tiny"]), drawn).item()

    by_matrices = loss()
    monkeypatch.setattr(algebra, "elementwise", lambda values: True)
    assert loss() == pytest.approx(by_matrices, rel=1e-3)


@pytest.mark.parametrize(("sensors", "unread"), [([0.0, 1.0], slice(6)), ([1.0, 0.0], slice(6, None))])
def test_a_missing_sensor_s_channels_are_not_read(arrays, batch, sensors, unread):
    encode = network.FlowNetwork(arrays, network.SIZES["tiny"]).encode
    poses, residual, noise = (field[:20].clone() for field in batch[:3])
    before = encode(poses, residual, noise, torch.tensor([sensors] * 20)).log_odds
    residual[:, unread], noise[..., unread] = 0.0, 0.0
    assert torch.equal(encode(poses, residual, noise, torch.tensor([sensors] * 20)).log_odds, before)


def test_samples_ignore_the_mounting_and_the_scale_of_the_forces(arrays, batch):
    torch.manual_seed(0)
    sampler = shortcut.Sampler(network.FlowNetwork(arrays, network.SIZES["tiny"]), 2)
    poses, residual, noise = batch.poses[:1], batch.residual[:1], batch.noise[:1]
    draws = torch.ones(1, 2), torch.ones(1), torch.rand(50), torch.randn(50, 2, 3)
    move = torch.eye(4)
    move[:3, :3], move[:3, 3] = (
        torch.linalg.matrix_exp(torch.linalg.cross(torch.eye(3), torch.randn(1, 3))),
        torch.randn(3),
    )
    readings = torch.cat([residual, noise[0]])
    force = readings[:, :3] @ move[:3, :3].T
    moment = readings[:, 3:6] @ move[:3, :3].T + torch.linalg.cross(move[None, :3, 3], force)
    readings = 3 * torch.cat([force, moment, readings[:, 6:]], dim=1)
    bodies, points = sampler(poses, residual, noise, *draws)
    moved = sampler(move @ poses, readings[:1], readings[None, 1:], *draws)
    assert (points - moved[1]).abs().median() < 1e-4
    single = bodies[:, 0] == bodies[:, 1]
    assert single.any()
    assert torch.equal(points[single, 0], points[single, 1])


def test_samples_end_on_the_surface_and_are_single_if_asked(arrays, batch):
    torch.manual_seed(0)
    sampler = shortcut.Sampler(network.FlowNetwork(arrays, network.SIZES["tiny"]), 2)
    with torch.no_grad():
        bodies, points = sampler(
            *(f[:1] for f in batch[:4]), torch.zeros(1), torch.rand(50), torch.randn(50, 2, 3)
        )
    assert torch.equal(bodies[:, 0], bodies[:, 1])
    gaps = [
        np.linalg.norm(arrays.points[arrays.bodies == body] - point, axis=1).min()
        for body, point in zip(bodies[:, 0].numpy(), points[:, 0].numpy(), strict=True)
    ]
    assert np.median(gaps) < 0.003


def test_one_observation_is_conditioned_as_in_a_batch(arrays, batch):
    net, rows = network.FlowNetwork(arrays, network.SIZES["tiny"]), torch.zeros(9, dtype=torch.long)
    alone, among = (
        net.condition(net.encode(*(field[:count] for field in batch[:4])), rows, batch.bodies[:9])
        for count in (1, 3)
    )
    assert torch.allclose(alone.embedding, among.embedding, atol=1e-4)


def test_training_lowers_the_loss_and_resumes(arrays, batch, tmp_path):
    def fresh(size="tiny"):
        torch.manual_seed(0)
        return loop.Training(network.FlowNetwork(arrays, network.SIZES[size]), arrays, 0)

    training, path = fresh(), tmp_path / "checkpoint"
    before = shortcut.flow_loss(training.network.cpu(), batch)
    training.network.to(training.device)
    training.run(4, path)
    assert shortcut.flow_loss(training.network.cpu(), batch) < before
    resumed = fresh()
    resumed.run(4, path)
    assert resumed.observations == training.observations
    assert all(map(torch.equal, resumed.network.cpu().parameters(), training.network.parameters()))
    with pytest.raises(ModelError, match="--size"):
        fresh("small").run(4, path)


def test_a_checkpoint_of_version_1_carries_on(arrays, tmp_path):
    """Release 0.2.0 wrote it, after 10 s on the reference arm, and gave those odds for these inputs.

    Its surface field, which is never read back, is zeroed to keep the file small.
    """
    path = tmp_path / "checkpoint"
    path.write_bytes(
        lzma.decompress(Path(__file__).with_name("checkpoint-version-1.safetensors.xz").read_bytes())
    )
    saved, resumed = load_file(path), network.FlowNetwork(arrays, network.SIZES["tiny"])
    both = optimizer.optimizers(resumed)
    assert checkpoint.restore(path, resumed, both) == (pytest.approx(10, abs=0.1), 144384)
    rng = np.random.default_rng(0)
    poses, residual = (torch.tensor(rng.normal(size=shape)).float() for shape in ((1, 8, 4, 4), (1, 13)))
    odds = resumed.encode(poses, residual, 0.05 * torch.eye(13)[None], torch.ones(1, 2)).log_odds[0, ::9]
    then = [6.0661, 4.4660, 7.5561, -2.1027, 0.8276, 0.8102, 5.9076, 0.8621]
    assert odds.tolist() == pytest.approx(then, abs=2e-3)
    kept = {f"network/{name}": value for name, value in resumed.named_parameters()}
    for number, own in enumerate(both):
        for index, state in own.state_dict()["state"].items():
            kept |= {f"optimizer{number}/{index}/{name}": value for name, value in state.items()}
    assert {name for name in saved if name.startswith("optimizer")} < kept.keys()
    for name, value in kept.items():
        assert torch.equal(value[tuple(map(slice, saved[name].shape))], saved[name]), name

    training = loop.Training(network.FlowNetwork(arrays, network.SIZES["tiny"]), arrays, 0)
    training.run(11, path)
    assert training.observations > 144384
    assert load_file(path)["version"] == checkpoint.VERSION


def test_a_checkpoint_of_another_arm_or_a_newer_release_is_refused(arrays, tmp_path):
    path, tiny = tmp_path / "checkpoint", network.SIZES["tiny"]
    checkpoint.write(path, network.FlowNetwork(arrays, tiny), [], 0.0, 0)
    with pytest.raises(ModelError, match="another arm"):
        checkpoint.restore(
            path, network.FlowNetwork(arrays._replace(middles=arrays.middles + 0.01), tiny), []
        )
    save_file(load_file(path) | {"version": torch.tensor(checkpoint.VERSION + 1)}, tmp_path / "newer")
    with pytest.raises(ModelError, match="newer release"):
        checkpoint.restore(tmp_path / "newer", network.FlowNetwork(arrays, tiny), [])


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
