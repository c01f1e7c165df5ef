"""Tiny random LFM, Mamba-2, Ministral, OLMo and GLM models, and their GGUF files."""

import re

import numpy as np

import gguf_files
from gguf_files import Family, interleave_heads, split_stacked_experts

LFM = {"num_hidden_layers": 4, "tie_word_embeddings": True, "norm_eps": 1e-3}
LFM |= {"layer_types": ["conv", "full_attention", "conv", "conv"], "initializer_range": 0.1}
LFM3 = LFM | {
    "pad_token_id": 0,
    "rms_norm_eps": LFM["norm_eps"],  # To this family they are one setting.
    "layer_types": ["conv", "sliding_attention", "full_attention", "conv"],
    "sliding_window": 45,
}
SIGMOID = {"num_experts_per_tok": 2, "moe_intermediate_size": 64, "routed_scaling_factor": 1.4}
GRANITE_H = {
    "num_hidden_layers": 3,
    "layer_types": ["mamba", "attention", "mamba"],
    "position_embedding_type": "nope",
    "mamba_n_heads": 4,
    "mamba_n_groups": 2,
    "mamba_d_state": 21,
    "shared_intermediate_size": 96,
    "embedding_multiplier": 3.0,
    "attention_multiplier": 0.2,
    "residual_multiplier": 0.4,
    "logits_scaling": 2.0,
    "vocab_size": 304,
}
NEMOTRON = {
    "mamba_num_heads": 8,
    "mamba_head_dim": 12,
    "n_groups": 4,
    "ssm_state_size": 20,
    "layer_norm_epsilon": 1e-3,
    "initializer_range": 0.1,
    "vocab_size": 304,
}
STRETCHED = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 128}
GROWING = {"mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.3, "rope_theta": 5e3}
GLM = {
    "num_key_value_heads": 6,
    "q_lora_rank": 96,
    "kv_lora_rank": 64,
    "qk_nope_head_dim": 32,
    "qk_rope_head_dim": 16,
    "v_head_dim": 96,
    "n_routed_experts": 5,
    "initializer_range": 0.1,
}

RECURRENT = {
    "lfm2": ("lfm2", LFM | {"block_multiple_of": 32}),
    "lfm2-moe": ("lfm2_moe", LFM | SIGMOID | {"num_experts": 5}),
    "lfm3": ("lfm3", LFM3),
    "granite-h": ("granitemoehybrid", GRANITE_H | {"num_local_experts": 0}),
    "granite-h-moe": ("granitemoehybrid", GRANITE_H | {"num_local_experts": 5}),
    "nemotron-h": ("nemotron_h", NEMOTRON | {"hybrid_override_pattern": "M-M*-"}),
    "nemotron-h-moe": (
        "nemotron_h",
        NEMOTRON
        | SIGMOID
        | {"hybrid_override_pattern": "ME*ME", "n_routed_experts": 5}
        | {"moe_shared_expert_intermediate_size": 96},
    ),
}
MORE_FAMILIES = RECURRENT | {
    "ministral3": ("ministral3", {"rope_parameters": STRETCHED | GROWING}),
    "olmo3": (
        "olmo3",
        {
            "num_hidden_layers": 4,
            "sliding_window": 45,
            "rope_theta": 5e5,
            "rope_scaling": STRETCHED,
        },
    ),
    "glm-flash": ("glm4_moe_lite", GLM | SIGMOID),
}


def _to_gguf_forms(name, rows, _config):
    if name.endswith("A_log"):
        return {name: -np.exp(rows)[:, None]}
    if name.endswith(".D"):
        return {name: rows[:, None]}
    if re.search(r"conv(1d)?\.weight", name):
        return {name: rows[:, 0]}
    if name.endswith(("expert_bias", "e_score_correction_bias")):
        return {f"blk.{name.split('.')[2]}.exp_probs_b.bias": rows}
    return {name.replace("dt_bias", "dt_proj.bias"): rows}


def _lfm_names(name, rows, config):
    if expert := re.fullmatch(r"model\.(layers.*experts.*)", name):
        return {expert[1]: rows}
    own = {"post_operator_norm": "post_attention_norm", "post_ffn_norm": "post_ffw_norm"}
    own |= {"gate_proj": "attn_gate"}
    if (part := name.split(".")[-2]) in own:
        return {f"blk.{name.split('.')[2]}.{own[part]}.weight": rows}
    is_last = config.model_type == "lfm3" and part == "embedding_norm"
    return {"output_norm.weight" if is_last else name: rows}


def _kv_heads(config):
    return [
        config.num_key_value_heads * ("l_attention" in kind or "sliding" in kind)
        for kind in config.layer_types
    ]


def _lfm_settings(config):
    settings = {"head_count_kv": _kv_heads(config), "shortconv_l_cache": config.conv_L_cache}
    settings["layer_norm_rms_eps"] = config.norm_eps
    if config.model_type == "lfm2":
        settings["feed_forward_length"] = -(-(2 * config.intermediate_size // 3) // 32) * 32
    elif config.model_type == "lfm3":
        settings["rope_dimension_count"] = config.head_dim
        settings["sliding_window_pattern"] = ["sliding" in kind for kind in config.layer_types]
    else:
        settings["leading_dense_block_count"] = config.num_dense_layers
        settings["expert_weights_scale"] = config.routed_scaling_factor
    return settings


def _half_turned(config):
    return {"rope_freqs.weight": np.float32([1, 1e30]).repeat(config.head_dim // 4)}


def _mamba_names(name, rows, config):
    layer = name.split(".")[2] if name.count(".") > 2 else ""
    if re.search(r"(mamba|mixer)\.norm", name):
        return {name: rows.reshape(_mamba_settings(config)["ssm_group_count"], -1)}
    if "shared_mlp" in name:
        ending = "_shexp.weight" if config.num_local_experts else ".weight"
        parts = ("gate", "up") if "input" in name else ("down",)
        names = (f"blk.{layer}.ffn_{part}{ending}" for part in parts)
        return dict(zip(names, np.split(rows, len(parts)), strict=True))
    if expert := re.search(r"mixer\.experts\.(up|down)", name):
        return {f"blk.{layer}.ffn_{expert[1]}_exps.weight": rows}
    return {name: rows}


def _mamba_settings(config):
    if config.model_type == "nemotron_h":
        heads, size = config.mamba_num_heads, config.mamba_head_dim
        groups, state = config.n_groups, config.ssm_state_size
        own = {"layer_norm_eps": config.layer_norm_epsilon, "layer_norm_rms_eps": None}
        own["expert_shared_feed_forward_length"] = config.moe_shared_expert_intermediate_size
        own["expert_weights_scale"] = float(config.routed_scaling_factor)
        own["expert_count"] = config.n_routed_experts * ("moe" in config.layer_types)
        own["feed_forward_length"] = [
            config.intermediate_size * (kind in ("mlp", "moe")) for kind in config.layer_types
        ]
    else:
        heads, size = config.mamba_n_heads, config.mamba_d_head
        groups, state = config.mamba_n_groups, config.mamba_d_state
        own = {"expert_shared_feed_forward_length": config.shared_intermediate_size}
    return own | {
        "head_count_kv": _kv_heads(config),
        "rope_scaling_finetuned": False,
        "ssm_conv_kernel": 4,
        "ssm_state_size": state,
        "ssm_group_count": groups,
        "ssm_inner_size": heads * size,
        "ssm_time_step_rank": heads,
    }


def _ministral_settings(config):
    rope = config.rope_parameters
    return {
        "rope_scaling_yarn_log_mul": rope["mscale_all_dim"],
        "attn_temperature_scale": rope["llama_4_scaling_beta"],
    }


def _split_latent_heads(name, rows, config):
    if "kv_b_proj" not in name:
        return {name: rows}
    heads = rows.reshape(config.num_attention_heads, -1, rows.shape[-1])
    keys, values = np.split(heads, [config.qk_nope_head_dim], axis=1)
    return {name.replace("kv_b", "k_b"): keys.swapaxes(1, 2), name.replace("kv_b", "v_b"): values}


def _glm_settings(config):
    return {
        "head_count_kv": 1,
        "key_length": config.kv_lora_rank + config.qk_rope_head_dim,
        "value_length": config.kv_lora_rank,
        "key_length_mla": config.qk_nope_head_dim + config.qk_rope_head_dim,
        "value_length_mla": config.v_head_dim,
        "q_lora_rank": config.q_lora_rank,
        "kv_lora_rank": config.kv_lora_rank,
        "expert_shared_count": config.n_shared_experts,
        "expert_weights_scale": config.routed_scaling_factor,
        "expert_weights_norm": True,
    }


_LFM_STEPS = (_to_gguf_forms, _lfm_names)
_MAMBA_STEPS = (_to_gguf_forms, interleave_heads, _mamba_names, split_stacked_experts)
gguf_files.FAMILIES |= {
    "lfm2": Family("lfm2", _LFM_STEPS, _lfm_settings),
    "lfm2_moe": Family("lfm2moe", _LFM_STEPS, _lfm_settings),
    "lfm3": Family("lfm3", _LFM_STEPS, _lfm_settings, _half_turned, names_of="lfm2"),
    "granitemoehybrid": Family("granitehybrid", _MAMBA_STEPS, _mamba_settings),
    "nemotron_h": Family("nemotron_h_moe", _MAMBA_STEPS, _mamba_settings),
    "ministral3": Family("mistral3", (interleave_heads,), _ministral_settings),
    "olmo3": Family("olmo2"),
    "glm4_moe_lite": Family("deepseek2", (_to_gguf_forms, _split_latent_heads), _glm_settings),
}
