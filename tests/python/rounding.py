"""Paceline's q8 and q4 in numpy, and the error that a model may have at those precisions.

The formats are those of docs/models.md and src/backend/cpu/span_layout.h. transformers runs on
weights that were rounded here, so all that parts the engine from it is the rounding of activations.
transformers runs again with those rounded too, and so measures what that should cost.
"""

import json
import re
from dataclasses import dataclass

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from transformers import DynamicCache

from oracle import load_oracle, logprobs_of
from tiny_models import edit_json

BLOCK = 32
SPAN = 4 * BLOCK

# The engine's error and the simulated one are two means of the same noise. Over 600 tokens their
# ratio has a deviation of about 0.045, and this is five of those. It is no knob: a model that
# misses it shows a bug, or a rounding that this file lacks.
MARGIN = 1.25


def _span_signs():
    state, signs = 1, []
    for _ in range(SPAN):
        state = (state * 1664525 + 1013904223) % 2**32
        signs.append(-1.0 if state >> 31 else 1.0)
    return np.array(signs)


SIGNS = _span_signs()


def _run_length(count):
    return count & -count


def _hadamard(values):
    """In runs of the greatest power of two that divides the rows. Twice multiplies by that."""
    matrix = np.ones((1, 1))
    while len(matrix) < _run_length(values.shape[-1]):
        matrix = np.kron([[1, 1], [1, -1]], matrix)
    return (values.reshape(-1, len(matrix)) @ matrix).reshape(values.shape)


def _in_pieces(values, size, round_piece):
    """Pads the rows to whole blocks, and rounds `size` columns at a time."""
    width = values.shape[-1]
    rows = np.pad(values.reshape(-1, width).astype(np.float64), [(0, 0), (0, -width % BLOCK)])
    pieces = [round_piece(rows[:, first : first + size]) for first in range(0, width, size)]
    return np.hstack(pieces)[:, :width].reshape(values.shape).astype(np.float32)


def _rotated(round_piece, signs=SIGNS):
    def round_rotated(piece):
        flips = signs[: piece.shape[1]]
        return _hadamard(round_piece(_hadamard(piece * flips))) * flips / _run_length(len(flips))

    return round_rotated


def _greatest(rows):
    return np.abs(rows).max(-1, keepdims=True).clip(1e-30)


def _to_bytes(rows):
    unit = _greatest(rows) / 127
    return np.rint(rows / unit) * unit


def _weight_unit(rows, limit):
    """A bf16, which is not less than the greatest weight needs."""
    return torch.from_numpy(_greatest(rows) * (1 + 2**-8) / limit).bfloat16().double().numpy()


def searched_grids(blocks):
    """Steps and places: three steps around the one that spans a block, near its middle."""
    wider = np.repeat([0, 1, 2], [6, 6, 4])
    further = np.concatenate([np.arange(-2.5, 3), np.arange(-2.5, 3), np.arange(-1.5, 2)])
    low, high = blocks.min(-1, keepdims=True), blocks.max(-1, keepdims=True)
    steps = np.rint(((high - low) / 15 - 0.5).clip(1, 14)) + wider
    centred = ((high + low) / 2 - 7.5 * steps) / (17 - steps)
    return steps, np.rint((centred + further).clip(0, 15))


def _to_q8(rows):
    unit = _weight_unit(rows, 127)
    return np.rint(rows / unit) * unit


def _to_q4(rows, grids):
    unit = _weight_unit(rows, 120)
    blocks = (rows / unit + 128).reshape(-1, 1, BLOCK)
    steps, places = (part[..., None] for part in grids(blocks[:, 0]))
    lowest = places * (17 - steps)
    tries = lowest + steps * np.rint(((blocks - lowest) / steps).clip(0, 15))
    best = tries[np.arange(len(tries)), ((tries - blocks) ** 2).sum(-1).argmin(-1)]
    return (best.reshape(rows.shape) - 128) * unit


def round_q8(weights):
    return _in_pieces(weights, SPAN, _rotated(_to_q8))


def round_q4(weights, grids=searched_grids):
    return _in_pieces(weights, SPAN, _rotated(lambda rows: _to_q4(rows, grids)))


def round_span_inputs(inputs):
    """For a product with q8 or q4 weights."""
    return _in_pieces(inputs, SPAN, _rotated(_to_bytes))


def round_block_inputs(inputs):
    """For a product with GGUF's blocks."""
    return _in_pieces(inputs, BLOCK, _to_bytes)


def round_bf16_inputs(inputs):
    return torch.from_numpy(inputs).bfloat16().float().numpy()


def round_heads(heads):
    """A key or a value in a q8 cache."""
    width = heads.shape[-1] + -heads.shape[-1] % BLOCK
    return _in_pieces(heads, width, _rotated(_to_bytes, np.ones(width)))


def _apply(rounding, tensor):
    return torch.from_numpy(rounding(tensor.numpy()))


class _RoundedCache(DynamicCache):
    def update(self, keys, values, *others, **options):
        keys, values = _apply(round_heads, keys), _apply(round_heads, values)
        return super().update(keys, values, *others, **options)


class _RoundedInputs(TorchFunctionMode):
    """Knows a matrix by its storage, since an expert is a slice of a parameter and no module."""

    def __init__(self, roundings):
        super().__init__()
        self._roundings = {self._storage(matrix): how for matrix, how in roundings.items()}

    @staticmethod
    def _storage(matrix):
        return matrix.untyped_storage().data_ptr()

    def __torch_function__(self, function, _types, arguments=(), options=None):
        if function in (torch.nn.functional.linear, torch.Tensor.matmul):
            inputs, matrix, *others = arguments
            if rounding := self._roundings.get(self._storage(matrix)):
                arguments = (_apply(rounding, inputs), matrix, *others)
        return function(*arguments, **options or {})


@dataclass
class Expectation:
    logprobs: torch.Tensor
    """With rounded weights and exact activations."""
    bound: float
    """On the engine's mean distance from those."""


def stays_in_f32(name):
    """Routers, experts' biases, and the small parts of a recurrent layer."""
    parts = r"gate|router(\.layer|\.proj)?|shared_expert_gate|conv1d|conv\.conv|in_proj_(a|b|ba)"
    return re.search(rf"\.({parts})\.weight$|_bias$", name) is not None


def choose_every_expert(folder):
    """Changes the model so that MARGIN holds for it.

    Rounding swaps an expert for about one token in 25. Those few make much of the error, and
    simulations then differ from one another by 0.16. The choice of experts is tested in f32.
    """
    config = json.loads((folder / "config.json").read_text())
    counts = (config.get(key) for key in ("num_local_experts", "num_experts", "n_routed_experts"))
    if experts := next(filter(None, counts), None):
        edit_json(folder / "config.json", num_experts_per_tok=experts, top_k_experts=experts)
    return folder


def load_with_matrices(folder):
    """The model, and by name the matrices that are quantised."""
    model = load_oracle(folder)
    named = model.named_parameters()
    return model, {name: p for name, p in named if p.ndim > 1 and not stays_in_f32(name)}


def expect(model, tokens, input_roundings):
    """For a model whose weights are already rounded, and a q8 cache."""
    exact = logprobs_of(model, tokens)
    with _RoundedInputs(input_roundings):
        rounded = logprobs_of(model, tokens, cache=_RoundedCache(config=model.config))
    return Expectation(exact, MARGIN * (rounded - exact).abs().mean().item())


def _stays_at_8_bits(model, name, matrix):
    layers = model.config.num_hidden_layers
    dense = r"(mlp|mixer)\.down_proj|feed_forward\.w2"
    if not getattr(model.config, "num_local_experts", 0):
        dense += r"|shared_mlp\.output_linear"
    if down := re.search(rf"layers\.(\d+)\.({dense})", name):
        return not layers // 8 <= int(down[1]) < layers - layers // 12
    return matrix is model.get_output_embeddings().weight


def expect_quantised(folder, tokens, weights):
    """For `--weights q8` or `q4`, with `--kv-type q8`."""
    model, matrices = load_with_matrices(folder)
    for name, matrix in matrices.items():
        if "embed_tokens_per_layer" in name:  # It stays in its file.
            continue
        if model.config.model_type == "gpt_oss" and ".experts." in name:
            matrix = matrix.mT
        if "kv_b_proj" in name:  # Each head's key is multiplied from its other side.
            heads = matrix.view(model.config.num_attention_heads, -1, matrix.shape[-1])
            keys, values = heads.tensor_split([model.config.qk_nope_head_dim], dim=1)
            for part in (keys.mT, values):
                part.copy_(_apply(round_q8, part))
            continue
        at_8_bits = weights == "q8" or _stays_at_8_bits(model, name, matrix)
        matrix.copy_(_apply(round_q8 if at_8_bits else round_q4, matrix))
    return expect(model, tokens, dict.fromkeys(matrices.values(), round_span_inputs))
