"""K-FAC with momentum for matrices (arXiv 1503.05671), and Adam for vectors.

A model's states and embeddings vary along a few directions far more than along the rest. Adam
learns the rest slowly, and on a CPU Muon's step costs more than the batch that it follows.
"""

import torch
from torch import Tensor, nn

MOMENTUM = 0.85
INPUT_DAMPING = 0.3
# With less, the head learns its texts by heart.
OUTPUT_DAMPING = 1.0
VECTOR_RATE = 0.1
WARM_UP_STEPS = 8
STEPS_A_SAMPLE = 6
STEPS_A_REFRESH = 32
PROBE_ROWS = 64


def damped_inverse(moments: Tensor, damping: float, sizes: Tensor | None = None) -> Tensor:
    """Of second moments, each damped in proportion to `sizes`: by default, to its own size."""
    sizes = moments.diagonal() if sizes is None else sizes
    scales = (sizes + 1e-4 * sizes.median() + 1e-20).rsqrt()
    scaled = moments * scales * scales[:, None]
    # Moments that were rounded to bf16 may need more damping to be positive definite.
    for doubling in range(8):
        scaled.diagonal().add_(damping * 2**doubling)
        factor, failed = torch.linalg.cholesky_ex(scaled)
        if not failed:
            return torch.cholesky_inverse(factor) * scales * scales[:, None]
    raise FloatingPointError("training met numbers that are not finite")


class _Matrix:
    def __init__(self, layer: nn.Linear, dtype: torch.dtype) -> None:
        self.is_sampling = True
        self._weight = layer.weight
        self._dtype = dtype
        self._momentum = torch.zeros_like(layer.weight)
        self._inputs = 1e-6 * torch.eye(layer.in_features, device=layer.weight.device)
        self._errors = layer.weight.new_zeros(layer.out_features, layer.out_features)
        layer.register_forward_hook(self._see_inputs)

    def refresh(self) -> None:
        self._right = damped_inverse(self._inputs, INPUT_DAMPING).to(self._dtype)
        errors = self._errors / (self._errors.diagonal().mean() + 1e-30)
        alike = torch.ones_like(errors[0])
        self._left = damped_inverse(errors, OUTPUT_DAMPING, alike).to(self._dtype)
        self._inputs *= 0.5
        self._errors *= 0.5

    def step(self, rate: float) -> None:
        gradient, self._weight.grad = self._weight.grad, None
        self._momentum.lerp_(gradient, 1 - MOMENTUM)
        update = self._left @ gradient.lerp_(self._momentum, MOMENTUM).to(self._dtype) @ self._right
        # Measured on fresh inputs, because steps sized by the old moments diverge.
        effect = (self._probe @ update.T).float().square().mean(dim=1).sqrt().mean()
        self._weight.addcdiv_(update, torch.where(effect > 0, effect, torch.inf), value=-rate)

    def _see_inputs(self, _: nn.Module, inputs: tuple[Tensor], outputs: Tensor) -> None:
        if not torch.is_grad_enabled():
            return
        rows = inputs[0].detach().flatten(0, -2)
        self._probe = rows[1 :: max(1, len(rows) // PROBE_ROWS)].to(self._dtype)
        if self.is_sampling:
            self._add_moments(self._inputs, rows)
            outputs.register_hook(lambda errors: self._add_moments(self._errors, errors))

    def _add_moments(self, moments: Tensor, rows: Tensor) -> None:
        rows = rows.flatten(0, -2).to(self._dtype)
        moments += rows.T @ rows


class Optimiser:
    """It keeps no state worth saving: all of it is relearned within a few steps."""

    def __init__(self, head: nn.Module, dtype: torch.dtype) -> None:
        layers = [m for m in head.modules() if isinstance(m, nn.Linear) and m.weight.requires_grad]
        self._matrices = [_Matrix(layer, dtype) for layer in layers]
        self._vectors = torch.optim.Adam([p for p in head.parameters() if p.ndim == 1])
        self._steps = 0

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """`rate` is how far each layer's outputs move; their own size is about 1."""
        rate *= min(1, (self._steps + 1) / WARM_UP_STEPS)
        refreshes = self._steps in (3, 12) or self._steps % STEPS_A_REFRESH == 0
        self._steps += 1
        for matrix in self._matrices:
            if refreshes:
                matrix.refresh()
            matrix.step(rate)
            matrix.is_sampling = self._steps < 4 or self._steps % STEPS_A_SAMPLE == 0
        self._vectors.param_groups[0]["lr"] = rate * VECTOR_RATE
        self._vectors.step()
        self._vectors.zero_grad()
