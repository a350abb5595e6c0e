"""The training loop: it runs for a time budget, and carries on from its checkpoint after a kill."""

import hashlib
import time
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from contact_flow_filter.errors import ModelError
from contact_flow_filter.files import replacing
from contact_flow_filter.progress import Progress, no_progress
from contact_flow_filter.training.data import Batch, ContactData
from contact_flow_filter.training.network import FlowNetwork
from contact_flow_filter.training.optimizer import optimizers
from contact_flow_filter.training.prepared import PreparedArm
from contact_flow_filter.training.shortcut import Loss, flow_loss

CHECKPOINT_VERSION = 1
_LEARNING_RATE = 4e-3
_CHECKPOINT_PERIOD = 15  # [s]


class Training:
    def __init__(self, network: FlowNetwork, arm: PreparedArm, seed: int, loss: Loss = flow_loss) -> None:
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.network = network.to(self.device)
        self.batch_size = 4096 if self.device.type == "cuda" else 512
        self.seconds = 0.0
        self.observations = 0
        self._seed, self._loss = seed, loss
        self._data = ContactData(arm, self.device)
        self._batches: list[Batch] = []
        self._optimizers = optimizers(network)
        shapes = repr([tuple(parameter.shape) for parameter in network.parameters()])
        digest = hashlib.sha256(shapes.encode() + (arm.middles.round(3) + 0.0).tobytes()).digest()
        self._identity = torch.tensor(list(digest), dtype=torch.uint8)

    def run(self, budget: float, checkpoint: Path | None = None, progress: Progress = no_progress) -> None:
        """Train until `budget` seconds are spent, those of earlier runs included."""
        if checkpoint and checkpoint.exists():
            self._restore(checkpoint)
        torch.manual_seed(self._seed + self.observations)
        torch.set_flush_denormal(True)
        for second in progress(range(int(self.seconds), int(budget)), "Training"):
            while self.seconds < second + 1:
                started = time.monotonic()
                self._step(self.seconds / budget)
                self.seconds += time.monotonic() - started
            if checkpoint and (second % _CHECKPOINT_PERIOD == 0 or second + 1 == int(budget)):
                self._save(checkpoint)
        torch.set_flush_denormal(False)

    def _step(self, done: float) -> None:
        if not self._batches:
            self._batches = self._data.draw(16 * self.batch_size).split(self.batch_size)
        self.network.zero_grad()
        self._loss(self.network, self._batches.pop()).backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
        warm = min((self.observations / self.batch_size + 1) / 50, 1.0)
        for optimizer in self._optimizers:
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * warm * min((1 - done) / 0.8, 1.0)
            optimizer.step()
        self.observations += self.batch_size

    def _save(self, path: Path) -> None:
        tensors = {f"network/{name}": value for name, value in self.network.state_dict().items()}
        for number, optimizer in enumerate(self._optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer{number}/{index}/{name}": value for name, value in state.items()}
        tensors["version"], tensors["identity"] = torch.tensor(CHECKPOINT_VERSION), self._identity
        tensors["seconds"], tensors["observations"] = (
            torch.tensor(self.seconds),
            torch.tensor(self.observations),
        )
        with replacing(path) as scratch:
            scratch.write_bytes(save({name: value.contiguous() for name, value in tensors.items()}))

    def _restore(self, path: Path) -> None:
        try:
            tensors = load_file(path)
            version, identity = tensors["version"], tensors["identity"]
        except (SafetensorError, KeyError) as error:
            raise ModelError(
                f"{path} is not a checkpoint ({error}). Move it away, or change --out."
            ) from error
        if version > CHECKPOINT_VERSION:
            raise ModelError(f"{path} is from a newer release. Upgrade, or change --out.")
        if not torch.equal(identity, self._identity):
            raise ModelError(f"{path} belongs to another arm or another --size. Change --out.")
        self.network.load_state_dict(_under("network/", tensors))
        for number, optimizer in enumerate(self._optimizers):
            saved = optimizer.state_dict()
            for index in saved["param_groups"][0]["params"]:
                saved["state"][index] = _under(f"optimizer{number}/{index}/", tensors)
            optimizer.load_state_dict(saved)
        self.seconds, self.observations = float(tensors["seconds"]), int(tensors["observations"])


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}
