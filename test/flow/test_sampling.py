import lzma
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import edited_urdf

from contact_flow_filter.errors import ModelError
from contact_flow_filter.files import share_directory
from contact_flow_filter.filter.likelihood import whitened
from contact_flow_filter.flow import runtime
from contact_flow_filter.flow.card import FORMAT_VERSION, ModelCard, as_version_1
from contact_flow_filter.flow.geometry import GeometrySampler, line_of_force
from contact_flow_filter.flow.model import FlowSampler, even_noise
from contact_flow_filter.flow.proposers import InlineProposer, ThreadedProposer
from contact_flow_filter.flow.runtime import Session, open_model
from contact_flow_filter.flow.sampler import Sampler
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.kinematics import in_root
from contact_flow_filter.robot.surface_cache import load_surface
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.settings import FlowSettings
from contact_flow_filter.simulation.sample_quality import draw_problem, score_source

MODELS = share_directory() / "models"


def flow_for(arm, surface):
    return FlowSampler(open_model(arm, FlowSettings()), arm, surface, np.random.default_rng(0))


def test_refinement_improves_the_shipped_model(arm, surface):
    scores = score_source(flow_for(arm, surface), arm, surface, 150)
    assert scores["m_rmse_cm_1"] < min(0.17, scores["raw_m_rmse_cm_1"] / 2)
    assert scores["m_rmse_cm_2"] < min(1.0, scores["raw_m_rmse_cm_2"])


def test_geometry_alone_covers_the_truth(arm, surface):
    scores = score_source(GeometrySampler(surface, np.random.default_rng(0)), arm, surface, 150)
    assert scores["m_rmse_cm_1"] < 0.2
    assert scores["m_rmse_cm_2"] < 1.2


def test_the_line_of_force_passes_the_contact(arm, surface):
    rng, distances = np.random.default_rng(0), []
    for request, (truth,) in (draw_problem(arm, surface, 1, rng) for _ in range(50)):
        faces = line_of_force(whitened(*request[:4]), surface, np.arange(8))
        distances.append(
            np.linalg.norm(
                in_root(request.poses, surface.bodies[faces], surface.centres[faces]) - truth, axis=1
            ).min()
        )
    assert np.quantile(distances, 0.9) < 0.02


def test_another_urdf_of_the_panda_finds_its_model(published):
    """Other names, on a wall, with no hand."""
    urdf = Urdf.from_file(published["panda"])
    text = urdf.text.replace("panda_link", "fr3_link").replace("panda_joint", "fr3_joint")
    mount = (
        '<link name="wall"/><joint name="m" type="fixed"><parent link="wall"/>'
        '<child link="fr3_link0"/><origin xyz="0 0 0.05" rpy="1.57 0 0.3"/></joint>'
    )
    urdf = Urdf.from_text(text.replace("</robot>", f"{mount}</robot>"), "fr3", urdf.folder)
    for link in urdf.root.findall("link"):
        link[:] = [] if "hand" in link.get("name") or "finger" in link.get("name") else link[:]
    arm = Arm(urdf)
    surface = load_surface(arm)
    assert open_model(arm, FlowSettings()).path.name == "panda.onnx"
    assert score_source(flow_for(arm, surface), arm, surface, 100)["m_rmse_cm_2"] < 1.0


def test_a_model_for_another_arm_is_never_used(arm, tmp_path, caplog):
    with pytest.raises(ModelError, match="panda"):
        open_model(arm, FlowSettings(model=str(MODELS / "panda.onnx")))
    other = Arm(Urdf.from_file(edited_urdf(tmp_path, lambda text: text.replace("0.228", "0.26"))))
    assert open_model(other, FlowSettings()) is None
    assert "contact-flow-filter train" in caplog.text


@pytest.mark.parametrize("path", sorted(MODELS.glob("*.onnx")), ids=lambda path: path.name)
def test_shipped_models_carry_their_cards(path):
    card = Session(path, 100).card
    assert card.format_version == FORMAT_VERSION
    assert card.scores["raw_m_rmse_cm_1"] <= 0.2
    assert card.scores["raw_m_rmse_cm_2"] <= 0.85
    assert card.training["observations"] > 10**6
    assert card.scores["m_rmse_cm_2"] <= 0.72
    assert "Apache-2.0" in card.notes
    assert path.stat().st_size < 5e6
    with pytest.raises(ModelError, match="newer release"):
        ModelCard.from_json(replace(card, format_version=FORMAT_VERSION + 1).to_json(), "model")


def test_a_model_of_version_1_still_runs(arm, surface, tmp_path):
    """Release 0.2.0 exported it, after 10 s of training. Its surface field is rounded, to keep it small."""
    path = tmp_path / "model.onnx"
    path.write_bytes(lzma.decompress(Path(__file__).with_name("model-version-1.onnx.xz").read_bytes()))
    session = open_model(arm, FlowSettings(model=str(path)))
    assert session.card.format_version == 1
    scores = score_source(FlowSampler(session, arm, surface, np.random.default_rng(0)), arm, surface, 50)
    assert scores["m_rmse_cm_1"] < 0.17
    assert scores["raw_m_rmse_cm_1"] < 1.5  # untrained weights give 4 or more


def test_a_model_of_version_1_is_told_the_joints_mean_noise():
    noise = np.diag([9.0] * 6 + [0.1, 0.7])[None]
    inputs = dict.fromkeys(("poses", "residual", "two", "uniform", "normal"))
    told = as_version_1(inputs | {"noise": noise, "sensors": np.array([[0.0, 1.0]])})
    assert told["noise"].item() == pytest.approx(0.5)
    assert told["has_wrench"].tolist() == [[0.0]]


def test_any_run_of_the_starting_noise_is_even():
    rng = np.random.default_rng(0)
    draws = np.array([even_noise(100, rng)[1] for _ in range(200)])
    assert draws.std() == pytest.approx(1.2, abs=0.02)
    assert draws[:, 30:55].mean(axis=1).std() < 0.5 * 1.2 / 25**0.5  # half of what independent draws give
    assert np.histogram(even_noise(100, rng)[0], 10, (0, 1))[0].tolist() == [10] * 10


def test_cuda_libraries_are_loaded_before_a_cuda_session(arm, monkeypatch, capsys):
    on_cpu, events = open_model(arm, FlowSettings(provider="cpu")), []

    def session(path, samples, provider="cpu"):
        events.append(provider)
        return on_cpu

    def preload():
        events.append("preload")
        print("Failed to load libcudnn")

    monkeypatch.setattr(runtime.ort, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(runtime.ort, "preload_dlls", preload)
    monkeypatch.setattr(runtime, "Session", session)
    open_model(arm, FlowSettings(model=str(on_cpu.path), provider="cuda"))
    assert events == ["cpu", "preload", "cuda"]
    assert not capsys.readouterr().out


def test_a_missing_or_broken_model_is_named(arm, tmp_path):
    path = tmp_path / "model.onnx"
    with pytest.raises(ModelError, match="no model at"):
        open_model(arm, FlowSettings(model=str(path)))
    path.write_text("no model")
    with pytest.raises(ModelError, match=r"model\.onnx"):
        open_model(arm, FlowSettings(model=str(path)))


def test_cuda_is_used_or_refused_but_never_pretended(arm):
    try:
        provider = open_model(arm, FlowSettings(provider="cuda")).provider
    except ModelError as error:
        provider = str(error)
        assert open_model(arm, FlowSettings(provider="auto")).provider == "cpu"
    assert provider == "cuda" or "flow.provider:=auto" in provider


class Troubled:
    """The real model, with something that happens before each call."""

    def __init__(self, source, trouble):
        self.description, self.steps, self._source, self._trouble = (
            source.description,
            source.steps,
            source,
            trouble,
        )

    def draw(self, *arguments):
        self._trouble()
        return self._source.draw(*arguments)


@pytest.fixture
def proposer_with(arm, surface):
    def make(kind, trouble):
        geometry = Sampler(GeometrySampler(surface, np.random.default_rng(0)), surface, 100)
        request = draw_problem(arm, surface, 1, np.random.default_rng(0)).request
        flow = flow_for(arm, surface)
        for sampler in (geometry, Sampler(flow, surface, 100)):
            sampler.proposals(request)
        return kind(Sampler(Troubled(flow, trouble), surface, 100), geometry), request

    return make


def answer_from_geometry(proposer, request):
    deadline = time.monotonic() + 20
    while time.monotonic() < deadline:
        proposer.ask(request)
        time.sleep(0.005)
        if (answer := proposer.answer()) and proposer.degraded:
            return answer
    raise AssertionError("no answer")


@pytest.mark.parametrize("kind", [InlineProposer, ThreadedProposer])
def test_a_dead_model_gives_way_to_geometry(proposer_with, kind):
    proposer, request = proposer_with(kind, lambda: 1 / 0)
    assert len(answer_from_geometry(proposer, request).costs)
    assert "failed" in proposer.degraded
    assert proposer.description == "geometry"
    proposer.close()


def test_a_slow_model_gives_way_to_geometry(proposer_with):
    proposer, request = proposer_with(ThreadedProposer, lambda: time.sleep(0.025))
    answer_from_geometry(proposer, request)
    assert "geometry" in proposer.degraded
    proposer.close()


def test_the_filter_does_not_wait_for_a_model_that_hangs(proposer_with):
    release = threading.Event()
    proposer, request = proposer_with(ThreadedProposer, release.wait)
    assert proposer.ask(request)
    assert proposer.answer() is None
    answer_from_geometry(proposer, request)
    assert "does not answer" in proposer.degraded
    release.set()
    proposer.close()
