"""The training loop: it runs for a time budget, and carries on from its checkpoint after a kill."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from contact_flow_filter.progress import Progress, no_progress
from contact_flow_filter.training import checkpoint
from contact_flow_filter.training.cuda_graph import recorded
from contact_flow_filter.training.data import Batch, ContactData
from contact_flow_filter.training.network import FlowNetwork
from contact_flow_filter.training.optimizer import optimizers
from contact_flow_filter.training.prepared import PreparedArm
from contact_flow_filter.training.shortcut import Loss, flow_loss

_LEARNING_RATE = 4e-3
_CHECKPOINT_PERIOD = 15  # [s]
_DRAWN_TOGETHER = 16  # batches


class Training:
    def __init__(self, network: FlowNetwork, arm: PreparedArm, seed: int, loss: Loss = flow_loss) -> None:
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._on_gpu = self.device.type == "cuda"
        self.network = network.to(self.device)
        self.batch_size = 4096 if self._on_gpu else 512
        self.seconds = 0.0
        self.observations = 0
        self._seed, self._loss = seed, torch.compile(loss, dynamic=False) if self._on_gpu else loss
        self.data = ContactData(arm, self.device)
        self._optimizers = optimizers(network)

    def run(self, budget: float, path: Path | None = None, progress: Progress = no_progress) -> None:
        """Train until `budget` seconds are spent, those of earlier runs included and compiling not."""
        if path and path.exists():
            self.seconds, self.observations = checkpoint.restore(path, self.network, self._optimizers)
        if not (seconds := range(int(self.seconds), int(budget))):
            return
        torch.manual_seed(self._seed + self.observations)
        with _fast_arithmetic():
            batches = self._batches()
            step = recorded(self._step, next(batches)) if self._on_gpu else self._step
            for second in progress(seconds, "Training"):
                while self.seconds < second + 1:
                    started = time.monotonic()
                    self._set_rate(self.seconds / budget)
                    step(next(batches))
                    self.observations += self.batch_size
                    self.seconds += time.monotonic() - started
                if path and (second % _CHECKPOINT_PERIOD == 0 or second == seconds[-1]):
                    checkpoint.write(path, self.network, self._optimizers, self.seconds, self.observations)

    def _batches(self) -> Iterator[Batch]:
        while True:
            yield from self.data.draw(_DRAWN_TOGETHER * self.batch_size).split(self.batch_size)

    def _set_rate(self, done: float) -> None:
        warm = min((self.observations / self.batch_size + 1) / 50, 1.0)
        for optimizer in self._optimizers:
            optimizer.param_groups[0]["lr"].fill_(_LEARNING_RATE * warm * min((1 - done) / 0.8, 1.0))

    def _step(self, batch: Batch) -> None:
        self.network.zero_grad()
        self._loss(self.network, batch).backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
        for optimizer in self._optimizers:
            optimizer.step()


@contextmanager
def _fast_arithmetic() -> Iterator[None]:
    """A CPU flushes denormal numbers to zero, and a GPU multiplies matrices in TensorFloat-32."""
    matmul = torch.backends.cuda.matmul
    before, matmul.allow_tf32 = matmul.allow_tf32, True
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        matmul.allow_tf32 = before
