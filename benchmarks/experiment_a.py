"""The paper's Experiment A: the quality and the cost of samples for single observations.

python -m benchmarks.experiment_a shipped   # the arm's model in ONNX Runtime, and geometry
python -m benchmarks.experiment_a rivals    # trains each design for the same few minutes
python -m benchmarks.experiment_a unseen    # trains one model on --others, and tries it on this arm
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks.common import add_arm_option, hardware, load_arm, table, urdf_path
from contact_flow_filter.filter.proposals import Request
from contact_flow_filter.flow.card import ModelCard
from contact_flow_filter.flow.geometry import GeometrySampler
from contact_flow_filter.flow.model import FlowSampler
from contact_flow_filter.flow.runtime import open_model
from contact_flow_filter.flow.sampler import Sampler, Source
from contact_flow_filter.settings import FlowSettings
from contact_flow_filter.simulation.sample_quality import SAMPLES, draw_problem, score_source

_COLUMNS = {
    "M-RMSE [cm]": "m_rmse_cm",
    "raw": "raw_m_rmse_cm",
    "C-RMSE [cm]": "c_rmse_cm",
    "raw ": "raw_c_rmse_cm",
    "Right count [%]": "right_count_pct",
}


def row(name: str, source: Source, options: argparse.Namespace) -> dict[str, str]:
    """Each cell is for one contact, then for two."""
    arm, surface = load_arm(options.urdf)
    scores = score_source(source, arm, surface, options.observations, options.seed)
    sampler, rng = Sampler(source, surface, SAMPLES), np.random.default_rng(0)
    requests = [draw_problem(arm, surface, 2, rng).request for _ in range(min(options.observations, 500))]
    cells = {
        title: " / ".join(f"{scores[f'{key}_{n}']:.{0 if 'pct' in key else 2}f}" for n in (1, 2))
        for title, key in _COLUMNS.items()
        if f"{key}_1" in scores
    }
    if isinstance(source, FlowSampler):
        cells["Raw call [ms]"] = _median_ms(lambda request: source.draw_raw(request, SAMPLES), requests)
    return {"Sampler": name, **cells, "Call [ms]": _median_ms(sampler.proposals, requests)}


def _median_ms(call: Callable[[Request], object], requests: list[Request]) -> str:
    times = []
    for request in requests:
        started = time.perf_counter()
        call(request)
        times.append(time.perf_counter() - started)
    return f"{1000 * np.median(times):.2f}"


def shipped(options: argparse.Namespace) -> list[dict[str, str]]:
    (arm, surface), rng = load_arm(options.urdf), np.random.default_rng(options.seed)
    sources: list[Source] = [GeometrySampler(surface, rng)]
    if session := open_model(arm, FlowSettings(model=options.model, provider="cpu")):
        sources.insert(0, FlowSampler(session, arm, surface, rng))
    return [row(source.description, source, options) for source in sources]


def rivals(options: argparse.Namespace) -> list[dict[str, str]]:
    """These run in torch, which is slower than ONNX Runtime: compare their times only with each other."""
    import torch

    from benchmarks import rival_networks as rival
    from contact_flow_filter.training import loop, network, prepared, shortcut

    torch.set_num_threads(1)
    arm, surface = load_arm(options.urdf)
    arrays, rows = prepared.prepare(arm, surface), []
    ours, flow, ddim = (
        network.FlowNetwork,
        (shortcut.flow_loss, shortcut.Sampler),
        (rival.ddim_loss, rival.DdimSampler),
    )
    designs = {
        "pairs, flow (ours)": (ours, *flow, (1, 2, 4, 16)),
        "pairs, DDIM": (ours, *ddim, (1, 2, 4, 16)),
        "one to a row, flow": (
            ours,
            rival.one_to_a_row(flow[0]),
            lambda *a: rival.RowsInPairs(flow[1](*a)),
            (2, 16),
        ),
        "one to a row, DDIM (CDM)": (
            ours,
            rival.one_to_a_row(ddim[0]),
            lambda *a: rival.RowsInPairs(ddim[1](*a)),
            (2, 16),
        ),
        "pairs in one frame, flow (paper)": (rival.OneFrameNetwork, flow[0], rival.OneFrameSampler, (2, 16)),
    }
    for number, (name, (kind, loss, sampling, steps)) in enumerate(designs.items()):
        torch.manual_seed(options.seed)
        training = loop.Training(kind(arrays, network.SIZES["small"]), arrays, options.seed, loss)
        training.run(60 * options.minutes, options.out / f"{arm.name}-{options.minutes}-{number}.safetensors")
        for count in steps:
            module = sampling(training.network.cpu().requires_grad_(False), count)
            session = SimpleNamespace(
                card=SimpleNamespace(arm=arm.name),
                provider="torch",
                run=lambda inputs, module=module: [
                    x.contiguous().numpy() for x in module(*map(torch.from_numpy, inputs.values()))
                ],
            )
            source = FlowSampler(session, arm, surface, np.random.default_rng(options.seed))
            rows.append(row(f"{name}, {count} steps", source, options))
    return rows


def unseen(options: argparse.Namespace) -> list[dict[str, str]]:
    """The model is written to --out, for `benchmarks.limit --model`."""
    from benchmarks import any_arm_network as any_arm
    from contact_flow_filter.training import export, loop, network, prepared, shortcut

    others = [prepared.prepare(*load_arm(urdf)) for urdf in options.others]
    fleet, size = any_arm.fleet_of(others, np.random.default_rng(0)), network.SIZES[options.size]
    training = loop.Training(any_arm.AnyArmNetwork(fleet, size), fleet[0], options.seed)
    training.data = any_arm.FleetData(fleet, training.device)
    training.run(60 * options.minutes, options.out / "any-arm.safetensors")

    arm, surface = load_arm(options.urdf)
    arrays, path = prepared.prepare(arm, surface), options.out / f"any-arm-{arm.name}.onnx"
    own = any_arm.AnyArmNetwork([arrays], size)
    own.load_state_dict(dict(training.network.named_parameters()), strict=False)
    model = export.to_onnx(shortcut.Sampler(own, shortcut.ODE_STEPS), arrays)
    export.save(model, ModelCard("any arm", arrays.signature.tolist()), path)
    return shipped(argparse.Namespace(**vars(options) | {"model": str(path)}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["shipped", "rivals", "unseen"])
    add_arm_option(parser)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--observations", type=int, default=2000, help="Of one contact, and as many of two.")
    parser.add_argument("--minutes", type=float, default=2.0, help="Of each training.")
    parser.add_argument("--others", nargs="+", type=urdf_path, default=[urdf_path("reference")])
    parser.add_argument("--size", default="small", help="Of the model for unseen arms.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"), help="For checkpoints.")
    options = parser.parse_args()
    print(f"{hardware()}; seed {options.seed}\n")
    print(table({"shipped": shipped, "rivals": rivals, "unseen": unseen}[options.part](options)))


if __name__ == "__main__":
    main()
