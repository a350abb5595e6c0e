"""The state of a training on disk: its weights, its optimizers' moments, and how far it has come."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor
from torch.nn.functional import pad
from torch.optim import Optimizer

from contact_flow_filter.errors import ModelError
from contact_flow_filter.files import replacing
from contact_flow_filter.training.features import TOKEN_SIZE
from contact_flow_filter.training.network import FlowNetwork

VERSION = 2
_MIDDLES = "network/point_features.middles"  # they tell one arm from another
_SAME_ARM = 0.001  # [m]
_TOKEN_SIZE_1 = 34


def write(
    path: Path, network: FlowNetwork, optimizers: list[Optimizer], seconds: float, observations: int
) -> None:
    tensors = {f"network/{name}": value.detach() for name, value in network.named_parameters()}
    for number, optimizer in enumerate(optimizers):
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer{number}/{index}/{name}": value for name, value in state.items()}
    tensors["version"], tensors[_MIDDLES] = torch.tensor(VERSION), network.point_features.middles
    tensors["seconds"], tensors["observations"] = torch.tensor(seconds), torch.tensor(observations)
    with replacing(path) as scratch:
        scratch.write_bytes(save({name: value.contiguous() for name, value in tensors.items()}))


def restore(path: Path, network: FlowNetwork, optimizers: list[Optimizer]) -> tuple[float, int]:
    """Returns the seconds and the observations that were spent."""
    tensors, parameters = _read(path), dict(network.named_parameters())
    weights, middles = _under("network/", tensors), network.point_features.middles.cpu()
    alike = all(name in weights and weights[name].shape == own.shape for name, own in parameters.items())
    if not alike or not torch.allclose(tensors[_MIDDLES], middles, atol=_SAME_ARM):
        raise ModelError(f"{path} belongs to another arm or another --size. Change --out.")
    for name, parameter in parameters.items():
        parameter.detach().copy_(weights[name])
    for number, optimizer in enumerate(optimizers):
        saved = optimizer.state_dict()
        for index in saved["param_groups"][0]["params"]:
            saved["state"][index] = _under(f"optimizer{number}/{index}/", tensors)
        optimizer.load_state_dict(saved)
    return float(tensors["seconds"]), int(tensors["observations"])


def _read(path: Path) -> dict[str, Tensor]:
    try:
        tensors = load_file(path)
        if tensors["version"] > VERSION:
            raise ModelError(f"{path} is from a newer release. Upgrade, or change --out.")
        if tensors["version"] == 1:
            # Features were appended to each token. Weights of zero let the network start where it stopped.
            for name in ("network/encoder.embed.weight", "optimizer0/0/momentum"):
                tensors[name] = pad(tensors[name], (0, TOKEN_SIZE - _TOKEN_SIZE_1))
    except (SafetensorError, KeyError) as error:
        raise ModelError(f"{path} is not a checkpoint ({error}). Move it away, or change --out.") from error
    return tensors


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}
