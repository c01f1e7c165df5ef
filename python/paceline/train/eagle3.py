"""The EAGLE-3 head (arXiv 2503.01840): one decoder layer over three of the target's features.

Slot i pairs the target's features at position i with token i+1, and predicts token i+2.
"""

from collections.abc import Sequence
from dataclasses import dataclass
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
    target_architecture: str = "LlamaForCausalLM"

    def flags(self) -> dict[str, bool]:
        names = ("norm_before_residual", "norm_before_fc", "fc_norm", "norm_output")
        return {name: getattr(self, name) for name in names}


def default_feature_layers(layer_count: int) -> tuple[int, ...]:
    """The paper's choice, moved inside a model that is too shallow for it."""
    wanted = (2, layer_count // 2, layer_count - 3)
    return tuple(min(max(layer, 0), layer_count - 1) for layer in wanted)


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

    def forward(
        self, rows: Tensor, keys: list[Tensor], values: list[Tensor], lengths: Sequence[int]
    ) -> Tensor:
        """`keys` and `values` hold an entry for each earlier step, and gain this step's."""
        positions = torch.arange(len(rows), device=rows.device) + len(keys)
        queries = self._rotate(self._split_heads(self.q_proj(rows)), positions)
        keys.append(self._rotate(self._split_heads(self.k_proj(rows)), positions))
        values.append(self._split_heads(self.v_proj(rows)))
        texts = zip(
            queries.split(list(lengths), dim=1),
            torch.stack(keys, dim=1).split(list(lengths), dim=2),
            torch.stack(values, dim=1).split(list(lengths), dim=2),
            strict=True,
        )
        mixed = torch.cat([_attend(*text) for text in texts], dim=1)
        return self.o_proj(mixed.transpose(0, 1).flatten(1))

    def _split_heads(self, rows: Tensor) -> Tensor:
        return rows.float().unflatten(1, (-1, self.config.head_dim)).transpose(0, 1)

    def _rotate(self, heads: Tensor, positions: Tensor) -> Tensor:
        half = self.config.head_dim // 2
        rates = self.config.rope_theta ** -(torch.arange(half, device=heads.device) / half)
        angles = positions[:, None] * rates
        cos, sin = angles.cos(), angles.sin()
        low, high = heads.chunk(2, dim=-1)
        return torch.cat([low * cos - high * sin, high * cos + low * sin], dim=-1)


def _attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """One text: queries are [heads, slots, width]; keys and values, [heads, steps, slots, width].

    A slot sees the first step's keys causally. Of each later step it sees only its own, which
    is what one chain of guesses sees when it is drafted.
    """
    _, steps, slots, _ = keys.shape
    slot = torch.arange(slots, device=keys.device)
    visible = torch.cat([slot[:, None] >= slot] + [slot[:, None] == slot] * (steps - 1), dim=1)
    # In bf16 a CPU would compile a kernel for each length of text.
    with torch.autocast(keys.device.type, enabled=False):
        return functional.scaled_dot_product_attention(
            queries[None],
            keys.flatten(1, 2)[None],
            values.flatten(1, 2)[None],
            visible,
            enable_gqa=len(keys) != len(queries),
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

    def forward(
        self,
        hidden: Tensor,
        embedded: Tensor,
        keys: list[Tensor],
        values: list[Tensor],
        lengths: Sequence[int],
    ) -> Tensor:
        normed = self.hidden_norm(hidden)
        both = torch.cat([self.input_layernorm(embedded), normed], dim=-1)
        residual = normed if self.norm_before_residual else hidden.float()
        hidden = residual + self.self_attn(both, keys, values, lengths)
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
        return self.lm_head(self.states(features, embedded, [len(features)]))

    def states(self, features: Tensor, embedded: Tensor, lengths: Sequence[int]) -> Tensor:
        """What `lm_head` reads, for texts of these lengths laid end to end."""
        hidden = self.fc(self.normalise_features(features))
        keys: list[Tensor] = []
        values: list[Tensor] = []
        states = []
        for step in embedded:
            hidden = self.layers[0](hidden, step, keys, values, lengths)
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
            fields = _original_fields(self.config)
            tensors = {name.replace("layers.0.", "midlayer."): t for name, t in tensors.items()}
        else:
            fields = _speculators_fields(self.config)
            # Without a copy, the speculators package may run on uninitialised memory.
            if embedding is not None:
                tensors["embed_tokens.weight"] = embedding
        write_tensors(folder / "model.safetensors", tensors)
        write_json(folder / "config.json", fields)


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
    fields: dict[str, object] = {
        "draft_vocab_size": config.draft_vocab_size,
        "eagle_aux_hidden_state_layer_ids": list(config.feature_layers),
    }
    if config.target_hidden_size is not None:
        fields["target_hidden_size"] = config.target_hidden_size
    return fields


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
                "architectures": [config.target_architecture],
            },
        },
        "transformer_layer_config": _llama_fields(config),
        **_head_fields(config),
        **config.flags(),
    }
