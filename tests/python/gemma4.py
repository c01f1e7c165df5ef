"""Tiny random models in each of Gemma 4's forms, and their GGUF files."""

import numpy as np

import gguf_files

COMMON = {
    "num_hidden_layers": 4,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "sliding_window": 45,
    "global_head_dim": 32,
    "final_logit_softcapping": 3.0,
    "tie_word_embeddings": True,
    "hidden_size_per_layer_input": 0,
    "initializer_range": 0.1,
}
LARGE = {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
SMALL = {
    "hidden_size_per_layer_input": 24,
    "vocab_size_per_layer_input": 301,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
}
EXPERTS = {
    "enable_moe_block": True,
    "num_experts": 5,
    "top_k_experts": 2,
    "moe_intermediate_size": 32,
}
GEMMA4 = {
    "gemma4-small": ("gemma4_text", COMMON | SMALL),
    "gemma4-moe": ("gemma4_text", COMMON | LARGE | EXPERTS),
}
UNIFIED = ("gemma4_unified_text", COMMON | LARGE | {"global_head_dim": 512})


def _to_gguf_names(name, rows, _config):
    own = {"scale": "ffn_gate_inp.scale", "per_expert_scale": "ffn_down_exps.scale"}
    *_, layer, module, part = f"..{name}".split(".")
    if module == "router":
        return {f"blk.{layer}.{own[part]}": rows}
    return {f"{name}.weight" if part == "layer_scalar" else name: rows}


def _settings(config):
    layers = list(config.per_layer_config)
    local, wide = layers[0].head_dim, layers[-1].head_dim
    doubled = [config.use_double_wide_mlp and mode == "reuse" for mode in config.kv_sharing_modes]
    sizes = {"key_length": wide, "value_length": wide, "rope_dimension_count": wide}
    return (
        sizes
        | {f"{key}_swa": local for key in sizes}
        | {
            "head_count_kv": [layer.num_key_value_heads for layer in layers],
            "feed_forward_length": [config.intermediate_size * (1 + twice) for twice in doubled],
            "sliding_window_pattern": [kind != "full_attention" for kind in config.layer_types],
            "shared_kv_layers": config.num_kv_shared_layers,
            "embedding_length_per_layer_input": config.hidden_size_per_layer_input,
            "expert_used_count": config.top_k_experts,
            "final_logit_softcapping": config.final_logit_softcapping,
        }
    )


def _unturned_pairs(config):
    pairs = config.per_layer_config[-1].head_dim // 2
    share = config.rope_parameters["full_attention"]["partial_rotary_factor"]
    return {"rope_freqs.weight": np.float32(np.where(np.arange(pairs) < share * pairs, 1, 1e30))}


gguf_files.FAMILIES["gemma4_text"] = gguf_files.Family(
    "gemma4", (_to_gguf_names,), _settings, _unturned_pairs
)
