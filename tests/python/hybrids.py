"""Tiny random models of Qwen's recurrent families, their prediction layer, and their GGUF files."""

import copy
import re

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from transformers.modeling_layers import MtpModel

import gguf_files
from oracle import load_oracle
from tiny_models import edit_json, randomise

# There are more value heads than key heads, since equal counts would hide GGUF's order.
RECURRENT = {
    "num_hidden_layers": 4,
    "full_attention_interval": 3,
    "head_dim": 24,
    "partial_rotary_factor": 0.25,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 20,
    "linear_value_head_dim": 37,
    "initializer_range": 0.1,
}
EXPERTS = {
    "num_experts": 7,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 41,
    "shared_expert_intermediate_size": 53,
}
HYBRIDS = {
    "qwen3.5": ("qwen3_5_text", RECURRENT | {"attention_bias": True}),
    "qwen3.5-moe": ("qwen3_5_moe_text", RECURRENT | EXPERTS | {"linear_conv_kernel_dim": 3}),
    "qwen3-next": ("qwen3_next", RECURRENT | EXPERTS),
}

# What Qwen's checkpoints call the parts of transformers' MtpModel.
MTP_NAMES = {
    "layers.0.mtp_block.": "mtp.layers.0.",
    "layers.0.eh_proj.": "mtp.fc.",
    "layers.0.enorm.": "mtp.pre_fc_norm_embedding.",
    "layers.0.hnorm.": "mtp.pre_fc_norm_hidden.",
    "layers.0.post_norm.": "mtp.norm.",
}


def make_mtp(model):
    """A random prediction layer, as transformers' own class."""
    config, layers = model.config, model.model.layers
    # It takes its kind of norm from the last layer, which in published models has attention.
    model.model.layers = layers[: config.layer_types.index("full_attention") + 1]
    model.config = copy.deepcopy(config)
    model.config.num_mtp_layers, model.config.mtp_layer_types = 1, ["full_attention"]
    mtp = MtpModel(model, 1)
    model.config, model.model.layers = config, layers
    randomise(mtp.layers, config, seed=1)
    return mtp


def save_mtp(mtp, folder):
    tensors = load_file(folder / "model.safetensors")
    for name, tensor in mtp.state_dict().items():
        for ours, theirs in MTP_NAMES.items():
            if name.startswith(ours):
                tensors[name.replace(ours, theirs)] = tensor.clone()
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    edit_json(folder / "config.json", mtp_num_hidden_layers=1)


def add_mtp(folder):
    model = load_oracle(folder)
    mtp = make_mtp(model)
    save_mtp(mtp, folder)
    return model, mtp.eval()


def mtp_states(mtp, states, next_tokens):
    """For each position, from the state there and the token after it."""
    positions = torch.arange(next_tokens.shape[1]).expand(len(next_tokens), -1)
    return mtp.forward_layer(0, states, positions, None, input_ids=next_tokens)


def _to_gguf_names(name, rows, config):
    """Gives the names that the gguf package knows, or GGUF's own where it knows none."""
    last = config.num_hidden_layers
    if own := re.fullmatch(
        r"mtp\.(fc|pre_fc_norm_embedding|pre_fc_norm_hidden|norm)\.weight", name
    ):
        part = {"fc": "eh_proj", "norm": "shared_head_norm"}.get(own[1], own[1][12:13] + "norm")
        return {f"blk.{last}.nextn.{part}.weight": rows}
    name = name.replace("mtp.layers.0.", f"model.layers.{last}.")
    if name.endswith("A_log"):
        return {name: -np.exp(rows)}
    if "conv1d" in name:
        return {name: rows[:, 0]}
    return {name.replace("dt_bias", "dt_proj.bias"): rows}


def _add_one_to_norms(name, rows, _config):
    return {name: rows + 1 if "norm" in name and "linear_attn" not in name else rows}


def _values_in_turn(name, rows, config):
    """Value head j gets key head j mod the key heads, where transformers has neighbours share."""
    keys, heads = config.linear_num_key_heads, config.linear_num_value_heads

    def reorder(values):
        return values.reshape(keys, heads // keys, -1).swapaxes(0, 1).reshape(values.shape)

    if re.search(r"linear_attn\.(in_proj_qkv|conv1d)\.", name):
        first = 2 * keys * config.linear_key_head_dim
        return {name: np.concatenate([rows[:first], reorder(rows[first:])])}
    if "linear_attn.out_proj" in name:
        return {name: reorder(rows.T).T}
    return {name: reorder(rows) if re.search(r"\.(in_proj_[zab]\.|A_log|dt_)", name) else rows}


def _split_qkvz(name, rows, config):
    if "in_proj_qkvz" not in name:
        return {name: rows}
    keys, size = config.linear_num_key_heads, config.linear_key_head_dim
    by_key_head = rows.reshape(keys, -1, rows.shape[-1])
    values = by_key_head.shape[1] // 2 - size
    parts = np.split(by_key_head, [size, 2 * size, 2 * size + values], axis=1)
    *qkv, z = (part.reshape(-1, rows.shape[-1]) for part in parts)
    layer = f"blk.{name.split('.')[2]}"
    return {f"{layer}.attn_qkv.weight": np.concatenate(qkv), f"{layer}.attn_gate.weight": z}


def _settings(config):
    drafting = getattr(config, "mtp_num_hidden_layers", None)
    return {
        "block_count": config.num_hidden_layers + (drafting or 0),
        "nextn_predict_layers": drafting,
        "ssm_conv_kernel": config.linear_conv_kernel_dim,
        "ssm_state_size": config.linear_key_head_dim,
        "ssm_group_count": config.linear_num_key_heads,
        "ssm_time_step_rank": config.linear_num_value_heads,
        "ssm_inner_size": config.linear_num_value_heads * config.linear_value_head_dim,
        "full_attention_interval": config.layer_types.index("full_attention") + 1,
        "expert_shared_feed_forward_length": getattr(
            config, "shared_expert_intermediate_size", None
        ),
    }


def _family(architecture, order):
    steps = (_add_one_to_norms, order, _to_gguf_names, gguf_files.split_stacked_experts)
    return gguf_files.Family(architecture, steps, _settings)


gguf_files.FAMILIES |= {
    "qwen3_5_text": _family("qwen35", _values_in_turn),
    "qwen3_5_moe_text": _family("qwen35moe", _values_in_turn),
    "qwen3_next": _family("qwen3next", _split_qkvz),
}


def merge_tensors(model):
    """The newer layout, with one tensor for those that take the same input."""
    merges = {
        "attn_qkv_gate": ("attn_qkv", "attn_gate", 0),
        "ssm_beta_alpha": ("ssm_beta", "ssm_alpha", 0),
        "ffn_gate_up_exps": ("ffn_gate_exps", "ffn_up_exps", 1),
    }
    for merged, (first, second, axis) in merges.items():
        for name in [name for name in model.tensors if f".{first}." in name]:
            kind, head = model.tensors.pop(name)
            _, tail = model.tensors.pop(name.replace(first, second))
            model.tensors[name.replace(first, merged)] = kind, np.concatenate([head, tail], axis)
    return model
