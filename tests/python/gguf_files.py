"""Writes GGUF files with the gguf package, and with llama.cpp's tools where they are installed."""

import json
import math
import subprocess
from dataclasses import dataclass, field

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file

from engines import PEERS

LLAMA_CPP = PEERS / "llama.cpp"
needs_llama_cpp = pytest.mark.skipif(
    not (LLAMA_CPP / "build" / "bin" / "llama-quantize").exists(),
    reason="llama.cpp is not set up: run bench/setup_peers.sh",
)

Type = gguf.GGMLQuantizationType
ARCHITECTURES = {"mistral": "llama", "qwen3_moe": "qwen3moe", "gemma3_text": "gemma3"}

# The converter knows a pre-tokenizer by a hash of published ones. The tiny tokenizer's is GPT-2's.
CONVERT = """
import runpy, sys
tools, *folders = sys.argv[1:]
sys.path[:0] = [tools, tools + "/gguf-py"]
import conversion.base
conversion.base.TextModel.get_vocab_base_pre = lambda self, tokenizer: "gpt-2"
for folder in folders:
    sys.argv[1:] = [folder, "--outtype", "f32", "--outfile", folder + ".gguf"]
    runpy.run_path(tools + "/convert_hf_to_gguf.py", run_name="__main__")
"""


@dataclass
class Model:
    """What a GGUF holds. A tensor is an array of floats, or a type with an array of its bytes."""

    architecture: str
    keys: dict
    tensors: dict = field(default_factory=dict)

    def configure(self, settings):
        """Sets keys under the architecture's name. None leaves one out."""
        self.keys |= {f"{self.architecture}.{key}": value for key, value in settings.items()}

    def write(self, path, **options):
        writer = gguf.GGUFWriter(path, self.architecture, **options)
        for key, value in self.keys.items():
            if value is not None:
                writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
        for name, tensor in self.tensors.items():
            kind, data = tensor if isinstance(tensor, tuple) else (None, tensor)
            writer.add_tensor(name, data, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path


def byte_level_keys(saved, pre="gpt-2", size=0):
    """The keys for a tokenizer.json's content, padded to `size` tokens."""
    tokens = {i: (text, gguf.TokenType.NORMAL) for text, i in saved["model"]["vocab"].items()}
    for added in saved["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], kind)
    padding = range(len(tokens), size)
    tokens |= {i: (f"[PAD{i}]", gguf.TokenType.UNUSED) for i in padding}
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": pre,
        "tokenizer.ggml.tokens": [tokens[i][0] for i in sorted(tokens)],
        "tokenizer.ggml.token_type": [int(tokens[i][1]) for i in sorted(tokens)],
        "tokenizer.ggml.merges": [" ".join(pair) for pair in saved["model"]["merges"]],
    }


def from_folder(folder):
    """A tiny model of transformers in f32, laid out by GGUF's conventions."""
    config = json.loads((folder / "config.json").read_text())
    keys = byte_level_keys(
        json.loads((folder / "tokenizer.json").read_text()), size=config["vocab_size"]
    )
    keys["tokenizer.ggml.bos_token_id"] = config["bos_token_id"]
    keys["tokenizer.ggml.eos_token_id"] = config["eos_token_id"]
    keys["tokenizer.chat_template"] = (folder / "chat_template.jinja").read_text()
    model = Model(ARCHITECTURES.get(config["model_type"], config["model_type"]), keys)
    head = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    model.configure(_settings(config, head))
    model.tensors = _tensors(model.architecture, config, head, folder)
    _add_rope_scaling(model, config, head)
    return model


def _settings(config, head):
    def number(key):
        return None if config.get(key) is None else float(config[key])

    return {
        "block_count": config["num_hidden_layers"],
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": config["num_key_value_heads"],
        "attention.key_length": head,
        "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "attention.sliding_window": config.get("sliding_window"),
        "attention.scale": number("attention_multiplier"),
        "rope.dimension_count": int(head * config.get("partial_rotary_factor", 1)),
        "rope.freq_base": number("rope_theta"),
        "rope.freq_base_swa": number("rope_local_base_freq"),
        "embedding_scale": number("embedding_multiplier"),
        "residual_scale": number("residual_multiplier"),
        "logit_scale": number("logits_scaling"),
        "expert_count": config.get("num_experts"),
        "expert_used_count": config.get("num_experts_per_tok"),
        "expert_feed_forward_length": config.get("moe_intermediate_size"),
    }


def _tensors(architecture, config, head, folder):
    known = {name: number for number, name in gguf.MODEL_ARCH_NAMES.items()}
    names = gguf.get_tensor_name_map(known[architecture], config["num_hidden_layers"])
    source = load_file(folder / "model.safetensors")
    tensors = {}
    for name, values in source.items():
        if ".experts.0." in name:
            each = [
                name.replace("experts.0.", f"experts.{i}.") for i in range(config["num_experts"])
            ]
            name, values = (
                name.replace("experts.0.", "experts."),
                np.stack([source[n] for n in each]),
            )
        elif ".experts." in name:
            continue
        if architecture in ("llama", "granite", "smollm3") and (
            "q_proj" in name or "k_proj" in name
        ):
            halves = values.reshape(-1, 2, head // 2, *values.shape[1:])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        if architecture == "gemma3" and "norm" in name:
            values = values + 1
        tensors[names.get_name(name, (".weight", ".bias"))] = values
    return tensors


def _add_rope_scaling(model, config, head):
    scaling = config.get("rope_scaling") or {}
    kind = scaling.get("rope_type", scaling.get("type"))
    original = scaling.get("original_max_position_embeddings")
    if kind in ("linear", "yarn"):
        model.configure({"rope.scaling.type": kind, "rope.scaling.factor": scaling["factor"]})
    elif kind == "llama3":
        turns = original / (2 * math.pi) / config["rope_theta"] ** (np.arange(0, head, 2) / head)
        low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
        kept = np.clip((turns - low) / (high - low), 0, 1)
        model.tensors["rope_freqs.weight"] = np.float32(1 / (kept + (1 - kept) / scaling["factor"]))
    elif kind == "longrope":
        original = config["original_max_position_embeddings"]
        stretch = math.log(config["max_position_embeddings"] / original) / math.log(original)
        model.configure({"rope.scaling.attn_factor": math.sqrt(1 + stretch)})
        for reach in ("short", "long"):
            model.tensors[f"rope_factors_{reach}.weight"] = np.float32(scaling[f"{reach}_factor"])
    model.configure({"rope.scaling.original_context_length": original})


def random_tensor(kind, shape, rng):
    """Every bit is random but those of the scales, so that each field of a block matters."""
    if kind in (Type.F32, Type.F16, Type.BF16):
        return kind, gguf.quantize(rng.normal(0, 0.08, shape).astype(np.float32), kind)
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = rng.integers(256, size=(math.prod(shape) // weights, size), dtype=np.uint8)
    # A second scale, where there is one, centres the weights.
    second = {Type.Q4_1: -7.5, Type.Q5_1: -15.5, Type.Q4_K: 7.5, Type.Q5_K: 15.5}.get(kind)

    def set_scales(scale):
        halves = blocks.view(np.float16)
        halves[:, -1 if kind == Type.Q6_K else 0] = scale
        if second:
            halves[:, 1] = scale * second

    set_scales(1)
    set_scales(rng.uniform(0.05, 0.1, len(blocks)) / gguf.dequantize(blocks, kind).std())
    return kind, blocks.reshape(shape[0], -1)


def convert(folders):
    """Runs llama.cpp's converter, which leaves FOLDER.gguf beside each folder."""
    _run_tool(PEERS / "venv" / "bin" / "python", "-c", CONVERT, LLAMA_CPP, *folders)


def quantise(source, target, kind, *flags):
    _run_tool(LLAMA_CPP / "build" / "bin" / "llama-quantize", *flags, source, target, kind, 1)
    return target


def _run_tool(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
