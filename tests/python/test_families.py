"""Every family, as a tiny random model, is held to transformers and to the exactness promise."""

import copy
import json
import random
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig

from commands import run, run_batch
from gemma4 import GEMMA4, UNIFIED
from gpt_oss import GPT_OSS
from hybrids import HYBRIDS
from more_families import MORE_FAMILIES
from oracle import oracle_logprobs
from rounding import choose_every_expert, expect_quantised, round_q4
from tiny_models import TINY_LLAMA, edit_json, make_tiny_llama, make_tiny_model, tiny_config

# It crosses two of attention's segments, and is far longer than any window below.
PROMPT = random.Random(0).choices(range(3, TINY_LLAMA["vocab_size"]), k=600)
F32 = ["--weights", "f32", "--kv-type", "f32"]
ONE = ["--max-tokens", "1"]
LONG = {"max_position_embeddings": 4096}


def factors(count, greatest):
    return [random.Random(i).uniform(1, greatest) for i in range(count)]


YARN = {"rope_type": "yarn", "factor": 16.0, "original_max_position_embeddings": 256}
EXPERTS = {"num_experts": 11, "num_experts_per_tok": 3, "moe_intermediate_size": 41}
# Wider, so its weights are smaller, to keep attention as sharp as the others'.
PHI3 = {"hidden_size": 120, "head_dim": 20, "initializer_range": 0.11, "pad_token_id": 0}
GRANITE = {
    "embedding_multiplier": 12.0,
    "attention_multiplier": 0.11,
    "residual_multiplier": 0.22,
    "logits_scaling": 1.7,
}
GEMMA3 = {
    "num_hidden_layers": 3,
    "head_dim": 40,
    "query_pre_attn_scalar": 29,
    "sliding_window": 45,
    "sliding_window_pattern": 2,
    "rope_local_base_freq": 300.0,
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    "tie_word_embeddings": True,
}

# Each case is a model_type, and the settings that differ from TINY_LLAMA's.
CASES = {
    "llama2": ("llama", {"num_key_value_heads": 6}),
    "llama3": (
        "llama",
        {
            "rope_scaling": YARN
            | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
        },
    ),
    "llama-yarn-biases": (
        "llama",
        {"rope_scaling": YARN, "attention_bias": True, "mlp_bias": True},
    ),
    "mistral": ("mistral", {"sliding_window": 70}),
    "qwen2": ("qwen2", {"sliding_window": 9, "tie_word_embeddings": True}),
    "qwen2-window": (
        "qwen2",
        {"use_sliding_window": True, "sliding_window": 300, "max_window_layers": 1},
    ),
    "qwen3": (
        "qwen3",
        {
            "head_dim": 24,
            "rope_scaling": YARN
            | {"beta_fast": 20.0, "beta_slow": 2.0, "truncate": False, "attention_factor": 0.9},
        },
    ),
    "qwen3-moe": ("qwen3_moe", EXPERTS | {"norm_topk_prob": True}),
    "qwen3-moe-mixed": (
        "qwen3_moe",
        EXPERTS | {"num_hidden_layers": 4, "decoder_sparse_step": 2, "mlp_only_layers": [3]},
    ),
    "phi3": ("phi3", PHI3 | {"sliding_window": 257}),
    "phi3-longrope": (
        "phi3",
        PHI3
        | {
            "partial_rotary_factor": 0.7,
            "original_max_position_embeddings": 128,
            "rope_scaling": {
                "type": "longrope",
                "short_factor": factors(7, 2),
                "long_factor": factors(7, 30),
            },
        },
    ),
    "gemma3": ("gemma3_text", GEMMA3),
    "granite": ("granite", GRANITE),
    "granite-moe": ("granitemoe", GRANITE | {"num_local_experts": 7, "num_experts_per_tok": 3}),
    "smollm3": (
        "smollm3",
        {"num_hidden_layers": 3, "no_rope_layer_interval": 2, "pad_token_id": 0},
    ),
    "gemma4-unified": UNIFIED,
    **HYBRIDS,
    **GEMMA4,
    **GPT_OSS,
    **MORE_FAMILIES,
}


def errors(paceline, folder, tokens, expected, *flags):
    request = {"prompt": tokens, "echo": True, "logprobs": 0, "max_tokens": 0}
    lines, _ = run_batch(paceline, folder, [request], "--threads", "1", *flags)
    actual = lines[0]["choices"][0]["logprobs"]["token_logprobs"][1:]
    return (torch.tensor(actual) - expected).abs()


@dataclass
class Model:
    folder: Path
    expected: torch.Tensor


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Gives a case's model by name, and makes each only once."""
    made = {}

    def model(name):
        if name not in made:
            model_type, settings = CASES[name]
            config = tiny_config(model_type, **LONG | settings)
            folder = make_tiny_model(tmp_path_factory.mktemp(name), config)
            made[name] = Model(folder, oracle_logprobs(folder, PROMPT))
        return made[name]

    return model


@pytest.mark.parametrize("name", CASES)
def test_f32_matches_transformers(paceline, models, name):
    model = models(name)
    assert errors(paceline, model.folder, PROMPT, model.expected, *F32).max() < 2e-3


@pytest.mark.parametrize("name", CASES)
def test_a_config_in_the_spelling_of_transformers_4(paceline, models, tmp_path, name):
    """Most published models have it. This one also leaves out all that has a default."""
    model_type, settings = CASES[name]
    folder = shutil.copytree(models(name).folder, tmp_path / "model")
    config = TINY_LLAMA | LONG | settings | {"model_type": model_type}
    (folder / "config.json").write_text(json.dumps(config))
    assert errors(paceline, folder, PROMPT, models(name).expected, *F32).max() < 2e-3


def assert_only_rounding_parts_it_from_transformers(paceline, folder, weights):
    expected = expect_quantised(folder, PROMPT, weights)
    flags = ["--weights", weights, "--kv-type", "q8"]
    error = errors(paceline, folder, PROMPT, expected.logprobs, *flags).mean().item()
    print(f"{folder.name} at {weights}: mean error {error:.4f}, bound {expected.bound:.4f}")
    assert error < expected.bound


@pytest.mark.parametrize("weights", ["q8", "q4"])
@pytest.mark.parametrize("name", CASES)
def test_quantised_weights_match_transformers_on_rounded_ones(
    paceline, models, tmp_path, name, weights
):
    folder = choose_every_expert(shutil.copytree(models(name).folder, tmp_path / name))
    assert_only_rounding_parts_it_from_transformers(paceline, folder, weights)


def test_q4_keeps_the_outer_layers_of_a_deep_model_at_8_bits(paceline, tmp_path):
    folder = make_tiny_llama(tmp_path, num_hidden_layers=12, initializer_range=0.08, **LONG)
    assert_only_rounding_parts_it_from_transformers(paceline, folder, "q4")


def test_the_grids_that_q4_tries_are_nearly_as_good_as_all():
    weights = np.random.default_rng(0).standard_t(5, (64, 256)).astype(np.float32)
    every_grid = np.arange(256) % 16 + 1, np.arange(256) // 16
    least = ((round_q4(weights, lambda _: every_grid) - weights) ** 2).sum()
    assert least <= ((round_q4(weights) - weights) ** 2).sum() < 1.05 * least


@pytest.mark.parametrize("name", CASES)
def test_speculation_chunks_threads_and_company_change_no_bit(paceline, models, name):
    folder = models(name).folder
    sampling = {"max_tokens": 24, "temperature": 0.7, "seed": 1, "logprobs": 2, "ignore_eos": True}
    # The first crosses into a new segment while it generates.
    requests = [sampling | {"prompt": PROMPT[-length:]} for length in (500, 60, 3)]

    def generate(*flags):
        lines, stats = run_batch(paceline, folder, requests, *flags)
        return [line["choices"] for line in lines], stats

    plain, _ = generate("--draft", "none", "--threads", "1", "--max-seqs", "1")
    drafting = ["--draft", f"lookup,{folder}", "--draft-tokens", "6"]
    mixed, stats = generate(*drafting, "--threads", "3", "--max-batch-tokens", "37")
    assert mixed == plain
    assert 0 < stats["accepted_tokens"] < stats["drafted_tokens"]


@pytest.mark.parametrize("name", ["llama3", "llama-yarn-biases", "phi3-longrope"])
def test_scaled_rope_holds_at_far_positions(paceline, models, name):
    folder, tokens = models(name).folder, PROMPT * 5
    assert errors(paceline, folder, tokens, oracle_logprobs(folder, tokens), *F32).max() < 2e-3


def test_longrope_follows_the_context_limit(paceline, models):
    folder, tokens = models("phi3-longrope").folder, PROMPT[:100]
    short = oracle_logprobs(folder, tokens)
    assert errors(paceline, folder, tokens, short, *F32, "--max-model-len", "128").max() < 2e-3
    long = models("phi3-longrope").expected[:99]
    assert errors(paceline, folder, tokens, long, *F32, "--max-model-len", "129").max() < 2e-3
    assert (short - long).abs().max() > 0.1
    assert "give --max-model-len 128" in run(paceline, "generate", folder, "a", *ONE).stderr
    assert (
        "long factors"
        not in run(paceline, "generate", folder, "a", *ONE, "--max-model-len", "128").stderr
    )


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("gemma3", {"layer_types": ..., "sliding_window_pattern": 2}),
        ("gemma3", {"tie_word_embeddings": ..., "hidden_activation": ...}),
        ("qwen2-window", {"layer_types": ...}),
        ("qwen3-moe", {"num_experts": 11, "num_local_experts": ...}),
        ("smollm3", {"no_rope_layers": ..., "layer_types": ...}),
        (
            "lfm2",
            {
                "layer_types": ...,
                "full_attn_idxs": [1],
                "block_ff_dim": 150,
                "intermediate_size": 1,
            },
        ),
        (
            "lfm3",
            {
                "rope_parameters": {
                    "full_attention": {"rope_type": "default", "partial_rotary_factor": 0.5}
                }
            },
        ),
        ("nemotron-h", {"time_step_limit": [0.0, float("inf")]}),
    ],
)
def test_other_spellings_of_a_config(paceline, models, tmp_path, name, changes):
    folder = shutil.copytree(models(name).folder, tmp_path / "model")
    edit_json(folder / "config.json", **changes)
    assert errors(paceline, folder, PROMPT, models(name).expected, *F32).max() < 2e-3


def test_the_text_part_of_a_multimodal_gemma(paceline, tmp_path):
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = AutoConfig.for_model(
        "gemma3",
        text_config=copy.deepcopy(TINY_LLAMA | GEMMA3),
        vision_config=vision | {"num_hidden_layers": 1, "image_size": 8, "patch_size": 4},
        mm_tokens_per_image=4,
        initializer_range=TINY_LLAMA["initializer_range"],
    )
    folder, tokens = make_tiny_model(tmp_path, config), PROMPT[:200]
    expected = oracle_logprobs(folder, tokens)
    assert errors(paceline, folder, tokens, expected, *F32).max() < 2e-3

    # transformers has also saved the text part under other names.
    weights = folder / "model.safetensors"
    saved = {name: tensor.clone() for name, tensor in load_file(weights).items()}
    for prefix in ("model.language_model.", "model.language_model.model."):
        tensors = {name.replace("language_model.model.", prefix): t for name, t in saved.items()}
        assert tensors.keys() != saved.keys()
        save_file(tensors, weights)
        assert errors(paceline, folder, tokens, expected, *F32).max() < 2e-3


def test_an_adapter_beside_the_weights_is_not_passed_over(paceline, models, tmp_path):
    folder = shutil.copytree(models("llama2").folder, tmp_path / "model")
    (folder / "adapter_config.json").write_text("{}")
    done = run(paceline, "generate", folder, "hi")
    assert done.returncode == 1
    assert "holds an adapter" in done.stderr
