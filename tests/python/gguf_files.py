"""Writes GGUF files with the gguf package, which gives the keys' and tensors' names and types.

To convert a published model:  python gguf_files.py FOLDER FILE.gguf [--type Q8_0] [--pre smollm]
"""

import argparse
import json
import math
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import gguf
import numpy as np
from safetensors.torch import load_file
from transformers import AutoConfig

from rounding import stays_in_f32

Type = gguf.GGMLQuantizationType
FLOAT_TYPES = (Type.F32, Type.F16, Type.BF16)
# The package decodes the K and IQ types, but cannot make them.
QUANTISABLE_TYPES = (*FLOAT_TYPES, Type.Q8_0, Type.Q4_0, Type.Q4_1, Type.Q5_0, Type.Q5_1)


@dataclass
class Model:
    """What a GGUF holds. A tensor is an array of floats, or a type with an array of its bytes.

    A key's value is a GGUFValue, a plain value, or None to leave the key out.
    """

    architecture: str
    keys: dict
    tensors: dict = field(default_factory=dict)

    def write(self, path, **options):
        writer = gguf.GGUFWriter(path, self.architecture, **options)
        for key, value in self.keys.items():
            if isinstance(value, gguf.GGUFValue):
                writer.add_key_value(key, value.value, value.type, value.sub_type)
            elif value is not None:
                writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
        for name, tensor in self.tensors.items():
            kind, data = tensor if isinstance(tensor, tuple) else (None, tensor)
            writer.add_tensor(name, data, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path


# A family's steps take a tensor's name, its rows (floats or blocks) and the config, and give the
# tensors that take its place.


def interleave_heads(name, rows, config):
    """RoPE pairs a head's neighbours, where transformers pairs its halves."""
    if re.search(r"\.[qk]_proj\.", name):
        halves = rows.reshape(-1, 2, _head_size(config) // 2, *rows.shape[1:])
        rows = halves.swapaxes(1, 2).reshape(rows.shape)
    return {name: rows}


def add_one_to_norms(name, rows, _config):
    return {name: rows + 1 if "norm" in name else rows}


def split_stacked_experts(name, rows, _config):
    """A bank that holds each expert's gate above its up becomes two banks."""
    stacked = re.fullmatch(r"(.*)\.\w+\.(input_linear\.weight|experts\.gate_up_proj)", name)
    if not stacked:
        return {name: rows}
    names = (f"{stacked[1]}.mlp.experts.{part}_proj.weight" for part in ("gate", "up"))
    return dict(zip(names, np.split(rows, 2, axis=1), strict=True))


@dataclass
class Family:
    architecture: str
    steps: tuple[Callable, ...] = ()
    more_settings: Callable = lambda config: {}
    """Gives values for the writer's `add_NAME` methods, beside those of `_settings`."""
    more_tensors: Callable = lambda config: {}
    names_of: str = ""
    """An architecture with the same tensors, if the package does not know this one."""


FAMILIES = {
    "llama": Family("llama", (interleave_heads,)),
    "mistral": Family("llama", (interleave_heads,)),
    "qwen2": Family("qwen2"),
    "qwen3": Family("qwen3"),
    "qwen3_moe": Family("qwen3moe", (split_stacked_experts,)),
    "phi3": Family("phi3"),
    "gemma3_text": Family("gemma3", (add_one_to_norms,)),
    "granite": Family("granite", (interleave_heads,)),
    "granitemoe": Family("granitemoe", (interleave_heads, split_stacked_experts)),
    "olmo2": Family("olmo2"),
    "smollm3": Family("smollm3", (interleave_heads,)),
}


def from_folder(folder, store=None, pre="gpt-2"):
    """A model of transformers with a byte-level tokenizer, laid out by GGUF's conventions.

    Tensors are in f32, but for the matrices to which `store(name, values)` gives a type and rows.
    `pre` names the pre-tokenizer.
    """
    config = AutoConfig.from_pretrained(folder).get_text_config()
    family = FAMILIES[config.model_type]
    # Where layers differ, these start from the first one's settings.
    first = config.per_layer_config[0] if config.is_heterogeneous else config
    scaling, rope_tensors = _rope_scaling(first)
    rope_tensors |= family.more_tensors(config)
    writer = gguf.GGUFWriter(None, family.architecture)
    for name, value in (_settings(first) | scaling | family.more_settings(config)).items():
        if value is not None:
            getattr(writer, f"add_{name}")(value)
    keys = _keys_of(writer) | vocabulary_keys(folder, pre, config.vocab_size)
    return Model(family.architecture, keys, rope_tensors | _tensors(folder, family, config, store))


def _keys_of(writer):
    (keys,) = writer.kv_data
    return {key: value for key, value in keys.items() if key != gguf.Keys.General.ARCHITECTURE}


def vocabulary_keys(folder, pre, size=0):
    """The package finds the special tokens and the chat template."""
    writer = gguf.GGUFWriter(None, "any")
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)
    saved = json.loads((folder / "tokenizer.json").read_bytes())
    return byte_level_keys(saved, pre, size) | _keys_of(writer)


def byte_level_keys(saved, pre="gpt-2", size=0):
    """The keys for a tokenizer.json's content, padded to `size` tokens."""
    tokens = {i: (text, gguf.TokenType.NORMAL) for text, i in saved["model"]["vocab"].items()}
    for added in saved["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], kind)
    padding = range(len(tokens), size)
    tokens |= {i: (f"[PAD{i}]", gguf.TokenType.UNUSED) for i in padding}
    merges = saved["model"]["merges"]
    writer = gguf.GGUFWriter(None, "any")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list([tokens[i][0] for i in sorted(tokens)])
    writer.add_token_types([int(tokens[i][1]) for i in sorted(tokens)])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    return _keys_of(writer)


def _head_size(config):
    return getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads


def _rope_parameters(config):
    return getattr(config, "rope_parameters", None) or {"rope_type": "default", "rope_theta": 1e4}


def _rope(config):
    parameters = _rope_parameters(config)
    return parameters.get("full_attention", parameters)


def _settings(config):
    """By the name of the writer's `add_NAME` method."""

    def optional(key):
        return getattr(config, key, None)

    head, rope = _head_size(config), _rope(config)
    return {
        "block_count": config.num_hidden_layers,
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "feed_forward_length": optional("intermediate_size"),
        "head_count": config.num_attention_heads,
        "head_count_kv": config.num_key_value_heads,
        "key_length": head,
        "value_length": head,
        "layer_norm_rms_eps": config.rms_norm_eps,
        "sliding_window": optional("sliding_window"),
        "attention_scale": optional("attention_multiplier"),
        "rope_dimension_count": int(head * rope.get("partial_rotary_factor", 1)),
        "rope_freq_base": rope["rope_theta"],
        "rope_freq_base_swa": _rope_parameters(config)
        .get("sliding_attention", {})
        .get("rope_theta"),
        "embedding_scale": optional("embedding_multiplier"),
        "residual_scale": optional("residual_multiplier"),
        "logit_scale": optional("logits_scaling"),
        "expert_count": optional("num_local_experts") or optional("num_experts"),
        "expert_used_count": optional("num_experts_per_tok"),
        "expert_feed_forward_length": optional("moe_intermediate_size"),
    }


def _rope_scaling(config):
    """Settings and tensors."""
    rope, head = _rope(config), _head_size(config)
    kind, original = rope["rope_type"], rope.get("original_max_position_embeddings")
    settings, tensors = {"rope_scaling_orig_ctx_len": original}, {}
    if kind in ("linear", "yarn"):
        settings["rope_scaling_type"] = gguf.RopeScalingType(kind)
        settings["rope_scaling_factor"] = rope["factor"]
    elif kind == "llama3":
        turns = original / (2 * math.pi) / rope["rope_theta"] ** (np.arange(0, head, 2) / head)
        low, high = rope["low_freq_factor"], rope["high_freq_factor"]
        kept = np.clip((turns - low) / (high - low), 0, 1)
        tensors[gguf.MODEL_TENSOR.ROPE_FREQS] = 1 / (kept + (1 - kept) / rope["factor"])
    elif kind == "longrope":
        stretch = math.log(config.max_position_embeddings / original) / math.log(original)
        settings["rope_scaling_attn_factors"] = math.sqrt(1 + stretch)
        tensors[gguf.MODEL_TENSOR.ROPE_FACTORS_SHORT] = rope["short_factor"]
        tensors[gguf.MODEL_TENSOR.ROPE_FACTORS_LONG] = rope["long_factor"]
    return settings, {f"{gguf.TENSOR_NAMES[t]}.weight": np.float32(v) for t, v in tensors.items()}


def _saved_tensors(folder, store):
    """Each with its type. Experts that were saved one by one come stacked."""
    banks = defaultdict(dict)
    for path in sorted(folder.glob("model*.safetensors")):
        for name, tensor in load_file(path).items():
            kind, rows = Type.F32, tensor.float().numpy()
            if store and rows.ndim > 1 and not stays_in_f32(name):
                kind, rows = store(name, rows)
            if expert := re.fullmatch(r"(.*\.experts)\.(\d+)(\..*)", name):
                banks[expert[1] + expert[3], kind][int(expert[2])] = rows
            else:
                yield name, kind, rows
    for (name, kind), experts in banks.items():
        yield name, kind, np.stack([experts[i] for i in range(len(experts))])


def _tensors(folder, family, config, store):
    known = {name: number for number, name in gguf.MODEL_ARCH_NAMES.items()}
    names = gguf.get_tensor_name_map(
        known[family.names_of or family.architecture], config.num_hidden_layers + 1
    )
    tensors = {}
    for saved_name, kind, saved in _saved_tensors(folder, store):
        parts = {saved_name: saved}
        for step in family.steps:
            parts = {n: r for name in parts for n, r in step(name, parts[name], config).items()}
        for name, rows in parts.items():
            name = name + ".weight" if name.endswith("_proj") else name  # A stacked bank.
            is_final = name.startswith(("blk.", "output_norm."))
            new_name = name if is_final else names.get_name(name, (".weight", ".bias"))
            assert new_name, f"{family.architecture} has no name for {name}"
            tensors[new_name] = kind, np.ascontiguousarray(rows)
    return tensors


def quantised_to(kind):
    """A `store` for `from_folder`. As in llama.cpp, rows that are not whole blocks are in F16."""

    def store(_name, values):
        fitting = Type.F16 if values.shape[-1] % gguf.GGML_QUANT_SIZES[kind][0] else kind
        return fitting, gguf.quantize(values, fitting)

    return store


def random_tensor(kind, shape, rng):
    """Every bit is random but those of the scales, so that each field of a block matters."""
    if kind in FLOAT_TYPES:
        return kind, gguf.quantize(rng.normal(0, 0.08, shape).astype(np.float32), kind)
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = rng.integers(256, size=(math.prod(shape) // weights, size), dtype=np.uint8)
    if kind == Type.MXFP4:
        blocks[:, 0] = rng.integers(120, 123, len(blocks))
        return kind, blocks.reshape(*shape[:-1], -1)
    # A second scale, where there is one, centres the weights.
    second = {Type.Q4_1: -7.5, Type.Q5_1: -15.5, Type.Q4_K: 7.5, Type.Q5_K: 15.5, Type.Q2_K: 1.5}
    place = {Type.Q6_K: -1, Type.Q3_K: -1, Type.Q2_K: -2}.get(kind, 0)

    def set_scales(scale):
        halves = blocks.view(np.float16)
        halves[:, place] = scale
        if kind in second:
            halves[:, place + 1] = scale * second[kind]

    set_scales(1)
    set_scales(rng.uniform(0.05, 0.1, len(blocks)) / gguf.dequantize(blocks, kind).std())
    return kind, blocks.reshape(*shape[:-1], -1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Converts a model's folder to GGUF.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("file", type=Path)
    parser.add_argument("--type", default="F32", choices=[t.name for t in QUANTISABLE_TYPES])
    parser.add_argument("--pre", default="gpt-2", help="GGUF's name for the pre-tokenizer")
    call = parser.parse_args()
    from_folder(call.folder, quantised_to(Type[call.type]), call.pre).write(call.file)
