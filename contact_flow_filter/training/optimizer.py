"""Muon for the hidden matrices and AdamW for the rest.

torch's own Muon works in bfloat16, which most CPUs emulate: it takes 40% fewer steps in the same time. After
150 s of training on one core, the loss is 0.66 with this, and 0.70 with AdamW alone.
"""

from collections import defaultdict

import torch
from torch import Tensor, nn


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, with each matrix's update made nearly orthogonal."""

    def __init__(self, matrices: list[Tensor], rate: Tensor) -> None:
        super().__init__(matrices, {"lr": rate})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,), alike = self.param_groups, defaultdict(list)
        for matrix in group["params"]:
            alike[matrix.shape].append(matrix)
            if "momentum" not in self.state[matrix]:
                self.state[matrix]["momentum"] = torch.zeros_like(matrix)
        for shape, matrices in alike.items():  # a stack takes as few calls as one matrix does
            momenta, gradients = [self.state[m]["momentum"] for m in matrices], [m.grad for m in matrices]
            torch._foreach_lerp_(momenta, gradients, 0.05)
            updates = _orthogonalised(torch.stack(gradients).lerp(torch.stack(momenta), 0.95))
            # This scale gives updates as large as AdamW's, so that one learning rate serves both.
            updates = 0.2 * max(shape) ** 0.5 * updates + 0.02 * torch.stack(matrices)
            torch._foreach_sub_(matrices, (group["lr"] * updates).unbind())


def _orthogonalised(matrices: Tensor) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT.contiguous()
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    for _ in range(5):  # the quintic Newton-Schulz iteration
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=3.4445)
    return matrices


def optimizers(network: nn.Module) -> list[torch.optim.Optimizer]:
    """Their learning rates are tensors, so that a step that was recorded on a GPU follows them."""
    matrices: list[Tensor] = [
        layer.weight
        for layer in network.modules()
        if isinstance(layer, nn.Linear) and min(layer.weight.shape) > 16
    ]
    rest = [p for p in network.parameters() if not any(p is matrix for matrix in matrices)]
    rate = matrices[0].new_zeros(())
    adam = torch.optim.AdamW(rest, rate, (0.9, 0.98), weight_decay=0.0, fused=True, capturable=rate.is_cuda)
    return [Muon(matrices, rate), adam]
