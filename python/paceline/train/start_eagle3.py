"""Starts an EAGLE-3 head with the two habits of attention that take longest to learn.

A slot's token reaches the state only through attention, so in each group of heads the first reads
its own slot. The second copies: it finds where the slot's token came before, and votes for the
token that followed. For that, the last few numbers of the state name the token before the slot's.
The rest of the state starts as a linear fit of the target's next one.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .batch import Batch
from .eagle3 import Eagle3, Eagle3Config
from .linear import principal, regress, size, whitening
from .start import fit_output
from .target import Target

# Attention's scores for a slot's own key and for a matching one, and a copy's vote as a logit.
OWN_SCORE = 16
MATCH_SCORE = 12
COPY_VOTE = 3
VOTING_TOKENS = 16384


def _choose_config(target: Target) -> Eagle3Config:
    """Its attention is its own, since the target may have none, or several kinds."""
    vocabulary, width = target.embedding.shape
    head_dim = next((size for size in (64, 32) if width % size == 0 and width >= 4 * size), 16)
    heads = max(width // head_dim, 2)
    group = next(size for size in (3, 2, *range(5, heads + 1)) if heads % size == 0)
    return Eagle3Config(
        vocab_size=vocabulary,
        draft_vocab_size=vocabulary,
        hidden_size=width,
        intermediate_size=2 * width,
        num_attention_heads=heads,
        num_key_value_heads=heads // group,
        head_dim=head_dim,
        feature_layers=target.feature_layers,
        # So large that most of a key hardly turns, and can match a token at any distance.
        rope_theta=1e12,
        max_position_embeddings=target.context,
        target_name=target.name,
        target_architectures=target.architectures,
    )


@torch.no_grad()
def start_eagle3(target: Target, batch: Batch) -> Eagle3:
    head = Eagle3(_choose_config(target))
    head.to(target.device)
    config, layer = head.config, head.layers[0]
    width, attention = config.hidden_size, layer.self_attn
    slots = batch.slots_with(1)
    features = batch.features[slots].float()
    embedded = layer.input_layernorm(target.embedding[batch.tokens])

    to_value = whitening(embedded[slots], attention.v_proj.out_features)
    attention.v_proj.weight.copy_(functional.pad(to_value, (0, width)))
    values = embedded @ to_value.T
    inputs = torch.cat([features, values[slots + 1]], dim=1)
    to_state, rows = fit_output(target, inputs, batch.final[slots + 1])
    head.fc.weight.copy_(to_state[:, : 3 * width])
    head.lm_head.weight.copy_(rows)

    # A token's name is the part of its value that the lowest feature tells best.
    name_width = len(_still_places(config))
    decode = regress(features[:, :width], values[slots], damping=0.01)
    _, naming = principal(features[:, :width] @ decode.T, name_width)
    head.fc.weight[-name_width:] = functional.pad(naming @ decode, (0, 2 * width))
    head.norm.weight[-name_width:] = 0
    both = torch.cat([embedded[slots + 1], layer.hidden_norm(head.fc(features))], dim=1)
    _aim_attention(head, both, naming @ to_value)

    some = slice(None, None, max(1, len(rows) // VOTING_TOKENS))
    some_values = layer.input_layernorm(target.embedding[some]) @ to_value.T
    votes = regress(some_values, rows[some], damping=0.1)
    votes *= COPY_VOTE / (some_values @ votes.T * rows[some]).sum(dim=1).mean()
    outputs = attention.o_proj.weight.view(width, config.num_key_value_heads, -1, config.head_dim)
    outputs.zero_()
    outputs[:, :, 0] = to_state[:, 3 * width :].unflatten(1, (-1, config.head_dim))
    outputs[:, :, 1:2] = votes.unflatten(1, (-1, 1, config.head_dim))
    outputs[-name_width:] = 0

    nn.init.normal_(layer.mlp.gate_proj.weight, std=width**-0.5)
    nn.init.normal_(layer.mlp.up_proj.weight, std=width**-0.5)
    layer.mlp.down_proj.weight.zero_()
    return head


def _still_places(config: Eagle3Config) -> list[int]:
    """The places in a key that hold the name, which are ones that RoPE hardly turns."""
    half = config.head_dim // 2
    places = [place for place in range(config.head_dim) if place % half >= half * 3 // 8]
    return places[: config.hidden_size // 4]


def _aim_attention(head: Eagle3, inputs: Tensor, to_name: Tensor) -> None:
    """Sets keys and queries, from a sample of attention's inputs."""
    config, attention = head.config, head.layers[0].self_attn
    width, still = config.hidden_size, _still_places(config)
    keys = attention.k_proj.weight.view(-1, config.head_dim, 2 * width)
    queries = attention.q_proj.weight.view(len(keys), -1, config.head_dim, 2 * width)
    mixing = whitening(inputs, width // 2)
    for weight, scale in ((keys, 1), (queries, 0.5)):
        mix = torch.randn(*weight.shape[:-1], len(mixing), device=weight.device)
        weight.copy_(mix @ mixing * scale / len(mixing) ** 0.5)
    names = torch.eye(2 * width, device=keys.device)[-len(still) :]
    keys[:, still] = names / size(inputs @ names.T)
    queries[:, 0] = keys * OWN_SCORE / config.head_dim**0.5
    queries[:, 1:2] = 0
    queries[:, 1:2, still, :width] = to_name * MATCH_SCORE * config.head_dim**0.5 / len(still)
