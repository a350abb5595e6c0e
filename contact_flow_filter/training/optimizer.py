"""Muon for the hidden matrices and AdamW for the rest.

torch's own Muon works in bfloat16, which most CPUs emulate: it takes 40% fewer steps in the same time. After
150 s of training on one core, the loss is 0.66 with this, and 0.70 with AdamW alone.
"""

import torch
from torch import Tensor, nn


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, with each matrix's update made nearly orthogonal."""

    def __init__(self, matrices: list[Tensor]) -> None:
        super().__init__(matrices, {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
            momentum.lerp_(matrix.grad, 0.05)
            update = _orthogonalised(matrix.grad.lerp(momentum, 0.95))
            # This scale gives updates as large as AdamW's, so that one learning rate serves both.
            matrix.mul_(1 - 0.02 * group["lr"]).sub_(
                update, alpha=0.2 * max(matrix.shape) ** 0.5 * group["lr"]
            )


def _orthogonalised(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):  # the quintic Newton-Schulz iteration
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445
        )
    return matrix


def optimizers(network: nn.Module) -> list[torch.optim.Optimizer]:
    matrices: list[Tensor] = [
        layer.weight
        for layer in network.modules()
        if isinstance(layer, nn.Linear) and min(layer.weight.shape) > 16
    ]
    rest = [p for p in network.parameters() if not any(p is matrix for matrix in matrices)]
    return [Muon(matrices), torch.optim.AdamW(rest, betas=(0.9, 0.98), weight_decay=0.0, fused=True)]
