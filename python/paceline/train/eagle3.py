"""The EAGLE-3 head (arXiv 2503.01840): one decoder layer over three of the target's features.

Slot i pairs the target's features at position i with token i+1, and predicts token i+2.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from .files import write_json, write_tensors

LAYOUTS = ("speculators", "original")


@dataclass(frozen=True)
class Eagle3Config:
    vocab_size: int
    draft_vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_attention_heads: int
    num_key_value_heads: int
    head_dim: int
    # The features are the residual stream as it enters these layers of the target.
    feature_layers: tuple[int, ...]
    target_hidden_size: int | None = None
    rms_norm_eps: float = 1e-5
    rope_theta: float = 1e6
    max_position_embeddings: int = 8192
    # Only the speculators layout can express these four.
    norm_before_residual: bool = False
    norm_before_fc: bool = False
    fc_norm: bool = False
    norm_output: bool = False
    # The speculators package opens the model that is named here.
    target_name: str | None = None
    target_architectures: tuple[str, ...] = ("LlamaForCausalLM",)

    @classmethod
    def read(cls, folder: Path) -> "Eagle3Config":
        """Of a head that was saved here, in either layout."""
        stored = json.loads((folder / "config.json").read_text())
        stored |= stored.get("transformer_layer_config", {})
        stored["feature_layers"] = tuple(stored["eagle_aux_hidden_state_layer_ids"])
        return cls(**{key.name: stored[key.name] for key in fields(cls) if key.name in stored})

    def flags(self) -> dict[str, bool]:
        names = ("norm_before_residual", "norm_before_fc", "fc_norm", "norm_output")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True)
class Past:
    """For each text, the slots before those that are asked for. They give only keys and values."""

    features: Tensor
    embedded: Tensor
    lengths: Sequence[int]


@dataclass
class Memory:
    """What attention keeps from step to step, for texts laid end to end."""

    lengths: Sequence[int]
    past_lengths: Sequence[int]
    # Each is [heads, slots, width]: the past's, and then one for each step so far.
    keys: list[Tensor] = field(default_factory=list)
    values: list[Tensor] = field(default_factory=list)

    def positions(self) -> Tensor:
        """Of the slots whose keys come next."""
        if not self.keys:
            return torch.cat([torch.arange(length) for length in self.past_lengths])
        texts = zip(self.past_lengths, self.lengths, strict=True)
        first_step = torch.cat([past + torch.arange(length) for past, length in texts])
        return first_step + len(self.keys) - 1

    def by_text(self, entries: list[Tensor]) -> list[Tensor]:
        past, *steps = entries
        pieces = [past.split(list(self.past_lengths), dim=1)]
        pieces += [step.split(list(self.lengths), dim=1) for step in steps]
        return [torch.cat(text, dim=1) for text in zip(*pieces, strict=True)]


class RmsNorm(nn.Module):
    def __init__(self, width: int, epsilon: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.epsilon = epsilon

    def forward(self, rows: Tensor) -> Tensor:
        rows = rows.float()
        return rows * torch.rsqrt(rows.square().mean(-1, keepdim=True) + self.epsilon) * self.weight


class Attention(nn.Module):
    def __init__(self, config: Eagle3Config) -> None:
        super().__init__()
        self.config = config
        query_width = config.num_attention_heads * config.head_dim
        key_width = config.num_key_value_heads * config.head_dim
        self.q_proj = nn.Linear(2 * config.hidden_size, query_width, bias=False)
        self.k_proj = nn.Linear(2 * config.hidden_size, key_width, bias=False)
        self.v_proj = nn.Linear(2 * config.hidden_size, key_width, bias=False)
        self.o_proj = nn.Linear(query_width, config.hidden_size, bias=False)

    def remember(self, rows: Tensor, memory: Memory) -> None:
        memory.keys.append(self._rotate(self._split_heads(self.k_proj(rows)), memory.positions()))
        memory.values.append(self._split_heads(self.v_proj(rows)))

    def forward(self, rows: Tensor, memory: Memory) -> Tensor:
        queries = self._rotate(self._split_heads(self.q_proj(rows)), memory.positions())
        self.remember(rows, memory)
        texts = zip(
            queries.split(list(memory.lengths), dim=1),
            memory.by_text(memory.keys),
            memory.by_text(memory.values),
            memory.past_lengths,
            strict=True,
        )
        mixed = torch.cat([_attend(*text) for text in texts], dim=1)
        return self.o_proj(mixed.transpose(0, 1).flatten(1))

    def _split_heads(self, rows: Tensor) -> Tensor:
        return rows.float().unflatten(1, (-1, self.config.head_dim)).transpose(0, 1)

    def _rotate(self, heads: Tensor, positions: Tensor) -> Tensor:
        half = self.config.head_dim // 2
        rates = self.config.rope_theta ** -(torch.arange(half, device=heads.device) / half)
        angles = positions.to(heads.device)[:, None] * rates
        cos, sin = angles.cos(), angles.sin()
        low, high = heads.chunk(2, dim=-1)
        return torch.cat([low * cos - high * sin, high * cos + low * sin], dim=-1)


def _attend(queries: Tensor, keys: Tensor, values: Tensor, past: int) -> Tensor:
    """One text, as [heads, slots, width]. Keys and values are the past's, and then each step's.

    A slot sees the first step's keys causally. Of each later step it sees only its own, which
    is what one chain of guesses sees when it is drafted.
    """
    slots = queries.shape[1]
    slot = torch.arange(slots, device=keys.device)[:, None]
    key = torch.arange(keys.shape[1], device=keys.device) - past
    visible = (key <= slot) | (key % slots == slot)
    # In bf16 a CPU would compile a kernel for each length of text.
    with torch.autocast(keys.device.type, enabled=False):
        return functional.scaled_dot_product_attention(
            queries[None], keys[None], values[None], visible, enable_gqa=len(keys) != len(queries)
        )[0]


class Mlp(nn.Module):
    def __init__(self, config: Eagle3Config) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(config.hidden_size, config.intermediate_size, bias=False)
        self.up_proj = nn.Linear(config.hidden_size, config.intermediate_size, bias=False)
        self.down_proj = nn.Linear(config.intermediate_size, config.hidden_size, bias=False)

    def forward(self, rows: Tensor) -> Tensor:
        return self.down_proj(functional.silu(self.gate_proj(rows)) * self.up_proj(rows))


class Layer(nn.Module):
    def __init__(self, config: Eagle3Config) -> None:
        super().__init__()
        self.norm_before_residual = config.norm_before_residual
        self.input_layernorm = RmsNorm(config.hidden_size, config.rms_norm_eps)
        self.hidden_norm = RmsNorm(config.hidden_size, config.rms_norm_eps)
        self.self_attn = Attention(config)
        self.post_attention_layernorm = RmsNorm(config.hidden_size, config.rms_norm_eps)
        self.mlp = Mlp(config)

    def join(self, hidden: Tensor, embedded: Tensor) -> Tensor:
        return torch.cat([self.input_layernorm(embedded), self.hidden_norm(hidden)], dim=-1)

    def forward(self, hidden: Tensor, embedded: Tensor, memory: Memory) -> Tensor:
        both = self.join(hidden, embedded)
        residual = both.chunk(2, dim=-1)[1] if self.norm_before_residual else hidden.float()
        hidden = residual + self.self_attn(both, memory)
        return hidden + self.mlp(self.post_attention_layernorm(hidden))


class Eagle3(nn.Module):
    """Its `state_dict` has the names of the speculators layout. The embedding is the target's."""

    def __init__(self, config: Eagle3Config, draft_ids: Tensor | None = None) -> None:
        """`draft_ids` are the sorted target ids that it can guess; by default, the first ones."""
        super().__init__()
        self.config = config
        count, epsilon = len(config.feature_layers), config.rms_norm_eps
        width = config.target_hidden_size or config.hidden_size
        if config.norm_before_fc:
            self.input_norm = RmsNorm(count * width, epsilon)
        if config.fc_norm:
            self.fc_norm = nn.ModuleList(RmsNorm(width, epsilon) for _ in range(count))
        self.fc = nn.Linear(count * width, config.hidden_size, bias=False)
        self.layers = nn.ModuleList([Layer(config)])
        self.norm = RmsNorm(config.hidden_size, epsilon)
        self.lm_head = nn.Linear(config.hidden_size, config.draft_vocab_size, bias=False)

        if config.draft_vocab_size < config.vocab_size:
            rows = torch.arange(config.draft_vocab_size)
            ids = rows if draft_ids is None else draft_ids.cpu()
            self.register_buffer("d2t", ids - rows)
            self.register_buffer("t2d", torch.isin(torch.arange(config.vocab_size), ids))

    def forward(self, features: Tensor, embedded: Tensor) -> Tensor:
        """Logits over the draft vocabulary for one text, as [steps, slots, draft vocabulary].

        `features` is [slots, 3 x target width]. `embedded` is [steps, slots, width], and at step j
        slot i holds the embedding of token i+1+j, from which it predicts token i+2+j.
        """
        nothing = Past(features[:0], embedded[0, :0], [0])
        return self.lm_head(self.states(features, embedded, [len(features)], nothing))

    def states(
        self, features: Tensor, embedded: Tensor, lengths: Sequence[int], past: Past
    ) -> Tensor:
        """What `lm_head` reads, for texts of these lengths laid end to end."""
        layer, memory = self.layers[0], Memory(lengths, past.lengths)
        earlier = self.fc(self.normalise_features(past.features))
        layer.self_attn.remember(layer.join(earlier, past.embedded), memory)
        hidden = self.fc(self.normalise_features(features))
        states = []
        for step in embedded:
            hidden = layer(hidden, step, memory)
            states.append(self.norm(hidden))
            if self.config.norm_output:
                hidden = states[-1]
        return torch.stack(states)

    def normalise_features(self, features: Tensor) -> Tensor:
        if self.config.norm_before_fc:
            features = self.input_norm(features)
        if self.config.fc_norm:
            parts = zip(self.fc_norm, features.chunk(len(self.fc_norm), dim=-1), strict=True)
            features = torch.cat([norm(part) for norm, part in parts], dim=-1)
        return features

    def save(
        self, folder: Path, layout: str = "speculators", embedding: Tensor | None = None
    ) -> None:
        tensors = self.state_dict()
        if layout == "original":
            stored = _original_fields(self.config)
            tensors = {name.replace("layers.0.", "midlayer."): t for name, t in tensors.items()}
        else:
            stored = _speculators_fields(self.config)
            # Without a copy, the speculators package may run on uninitialised memory.
            if embedding is not None:
                tensors["embed_tokens.weight"] = embedding
        write_tensors(folder / "model.safetensors", tensors)
        write_json(folder / "config.json", stored)


def _llama_fields(config: Eagle3Config) -> dict[str, object]:
    shared = (
        *("vocab_size", "hidden_size", "intermediate_size", "num_attention_heads"),
        *("num_key_value_heads", "head_dim", "rms_norm_eps", "rope_theta"),
        "max_position_embeddings",
    )
    return {
        "model_type": "llama",
        "num_hidden_layers": 1,
        "hidden_act": "silu",
        "tie_word_embeddings": False,
    } | {name: getattr(config, name) for name in shared}


def _head_fields(config: Eagle3Config) -> dict[str, object]:
    stored: dict[str, object] = {
        "draft_vocab_size": config.draft_vocab_size,
        "eagle_aux_hidden_state_layer_ids": list(config.feature_layers),
    }
    if config.target_hidden_size is not None:
        stored["target_hidden_size"] = config.target_hidden_size
    return stored


def _original_fields(config: Eagle3Config) -> dict[str, object]:
    if flags := [name for name, is_set in config.flags().items() if is_set]:
        raise ValueError(f"the original layout cannot express {', '.join(flags)}")
    return (
        {"architectures": ["LlamaForCausalLMEagle3"]} | _llama_fields(config) | _head_fields(config)
    )


def _speculators_fields(config: Eagle3Config) -> dict[str, object]:
    return {
        "architectures": ["Eagle3DraftModel"],
        "speculators_model_type": "eagle3",
        "speculators_config": {
            "algorithm": "eagle3",
            "default_proposal_method": "greedy",
            "proposal_methods": [{"proposal_type": "greedy", "speculative_tokens": 3}],
            "verifier": {
                "name_or_path": config.target_name,
                "architectures": list(config.target_architectures),
            },
        },
        "transformer_layer_config": _llama_fields(config),
        **_head_fields(config),
        **config.flags(),
    }
