"""`train`."""

import importlib.util
from dataclasses import replace
from pathlib import Path

import numpy as np

from contact_flow_filter.cli.console import progress
from contact_flow_filter.errors import ContactFlowError, SettingsError
from contact_flow_filter.files import scratch_folder
from contact_flow_filter.flow.card import ModelCard
from contact_flow_filter.flow.model import FlowSampler
from contact_flow_filter.flow.runtime import Session
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.surface_cache import load_surface
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.settings import Settings
from contact_flow_filter.simulation.sample_quality import score_source

CHECKPOINT, MODEL = "checkpoint.safetensors", "model.onnx"


def run_train(
    urdf: Urdf, settings: Settings, out: Path, minutes: float, size: str, threads: int | None, notes: str
) -> None:
    if missing := [
        name for name in ("torch", "onnx", "onnxscript", "safetensors") if not importlib.util.find_spec(name)
    ]:
        raise ContactFlowError(
            f"Training needs {', '.join(missing)}. Install this package with its 'train' extra."
        )
    import torch

    from contact_flow_filter.training import export, loop, network, prepared, shortcut

    if size not in network.SIZES:
        raise SettingsError(f"--size cannot be '{size}'. The sizes are: {', '.join(network.SIZES)}.")
    arm = Arm(urdf, settings.joints).with_tool(settings.tool)
    surface = load_surface(arm, progress)
    arrays = prepared.prepare(arm, surface)
    checkpoint, path = out / CHECKPOINT, out / MODEL
    if path.exists() and not checkpoint.exists():
        raise SettingsError(
            f"{path} exists, and has no checkpoint to carry on from. Move it, or change --out."
        )

    torch.set_num_threads(threads or torch.get_num_threads())
    torch.manual_seed(settings.seed)
    training = loop.Training(network.FlowNetwork(arrays, network.SIZES[size]), arrays, settings.seed)
    print(f"Training for '{arm.name}' on {training.device}. If this is stopped, the same command carries on.")
    training.run(60 * minutes, checkpoint, progress)

    model = export.to_onnx(shortcut.Sampler(training.network, shortcut.ODE_STEPS), arrays)
    record = {
        "size": size,
        "parameters": sum(parameter.numel() for parameter in training.network.parameters()),
        "ode_steps": shortcut.ODE_STEPS,
        "minutes": round(training.seconds / 60, 1),
        "observations": training.observations,
        "device": training.device.type,
        "threads": torch.get_num_threads(),
        "seed": settings.seed,
    }
    card = ModelCard(arm.name, arrays.signature.round(6).tolist(), notes, record)
    with scratch_folder() as folder:
        export.save(model, card, folder / MODEL)
        source = FlowSampler(Session(folder / MODEL, 100), arm, surface, np.random.default_rng(0))
        scores = score_source(source, arm, surface, progress=progress)
    export.save(model, replace(card, scores={name: round(value, 3) for name, value in scores.items()}), path)
    for count, name in ((1, "one contact"), (2, "two contacts")):
        print(
            f"Mean M-RMSE, {name}: {scores[f'm_rmse_cm_{count}']:.2f} cm, "
            f"or {scores[f'raw_m_rmse_cm_{count}']:.2f} cm unrefined."
        )
    print(f"Wrote {path}. Use it with -p flow.model:={path}")
