"""Least squares and whitening, over samples given as rows."""

import torch
from torch import Tensor, nn

from .optimiser import damped_inverse


def size(rows: Tensor) -> Tensor:
    return rows.square().mean().sqrt()


def principal(rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The sizes and directions, as rows, along which `rows` are largest."""
    squares, directions = torch.linalg.eigh(_mean_product(rows, rows))
    return squares.flip(0)[:count].clamp(min=0).sqrt(), directions.T.flip(0)[:count]


def whitening(rows: Tensor, count: int) -> Tensor:
    """A map to `count` numbers of size 1, over which the largest directions are spread evenly."""
    sizes, directions = principal(rows, count)
    floor = sizes.median().maximum(1e-3 * sizes[0])
    spread = nn.init.orthogonal_(rows.new_empty(count, len(sizes)))
    mapping = spread @ (directions / sizes.maximum(floor)[:, None])
    return mapping / size(rows[::8] @ mapping.T)


def regress(inputs: Tensor, wanted: Tensor, damping: float) -> Tensor:
    """The linear map that best turns `inputs` into `wanted`."""
    return _mean_product(wanted, inputs) @ damped_inverse(_mean_product(inputs, inputs), damping)


def _mean_product(left: Tensor, right: Tensor) -> Tensor:
    return left.T @ right / len(left)
