"""What test_families.py and test_gguf.py do not cover of LFM, Mamba-2, Ministral and GLM."""

import copy
import json

import gguf
import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForImageTextToText

from gguf_files import Type, from_folder
from more_families import GLM, GROWING, MORE_FAMILIES, STRETCHED
from oracle import oracle_logprobs
from test_gguf import EXACT, PROMPT, WHOLE_BLOCKS, logprobs, refusal, save_family
from test_hybrids import ALONE, generate
from tiny_heads import make_redrafter
from tiny_models import TINY_LLAMA, make_tokenizer, randomise


@pytest.mark.parametrize("name", MORE_FAMILIES)
def test_trees_prefix_hits_forks_beams_and_preemption_change_no_bit(paceline, tmp_path, name):
    model_type, settings = MORE_FAMILIES[name]
    folder = save_family(tmp_path / "model", model_type, settings | {"vocab_size": 301})
    make_redrafter().save(tmp_path)
    plain, _ = generate(paceline, folder, *ALONE)
    trees = ["--draft", f"lookup,{tmp_path},{folder}", "--draft-tokens", "12", "--threads", "1"]
    for flags, happened in [
        (["--max-batch-tokens", "77"], ["accepted_tokens", "cached_tokens"]),
        (["--kv-tokens", "448" if "sliding_window" in settings else "608"], ["preemptions"]),
    ]:
        mixed, stats = generate(paceline, folder, *trees, *flags)
        assert mixed == plain
        assert all(stats[count] > 0 for count in happened), (flags, stats)


def test_latent_attention_at_its_published_size(paceline, tmp_path):
    sizes = {"kv_lora_rank": 512, "qk_rope_head_dim": 64, "head_dim": 64, "initializer_range": 0.06}
    settings = (
        MORE_FAMILIES["glm-flash"][1]
        | WHOLE_BLOCKS
        | sizes
        | {"num_experts_per_tok": GLM["n_routed_experts"]}
    )
    folder = save_family(tmp_path / "model", "glm4_moe_lite", settings)
    model = from_folder(folder)
    expected = oracle_logprobs(folder, PROMPT).numpy()
    assert logprobs(paceline, folder, *EXACT) == pytest.approx(expected, abs=2e-3)

    for name, (_, rows) in model.tensors.items():
        if rows.ndim > 1 and "ffn_gate_inp" not in name:
            model.tensors[name] = Type.Q8_0, gguf.quantize(rows, Type.Q8_0)
    path = model.write(tmp_path / "model.gguf")
    decoded = logprobs(paceline, path, *EXACT)
    # Rounding inputs and the cache to bytes should each cost about as much as the weights' did.
    of_weights = np.abs(decoded - expected).mean()
    assert 0 < np.abs(logprobs(paceline, path) - decoded).mean() < 2 * of_weights


@pytest.mark.parametrize(
    "text",
    [
        {"model_type": "ministral3", "rope_parameters": STRETCHED | GROWING},
        {"model_type": "mistral", "sliding_window": None},
    ],
    ids=lambda text: text["model_type"],
)
def test_the_text_part_of_mistral3(paceline, tmp_path, text):
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "head_dim": 8}
    config = AutoConfig.for_model(
        "mistral3",
        text_config=copy.deepcopy(TINY_LLAMA | text),
        vision_config=vision | {"num_hidden_layers": 1, "image_size": 28},
        image_token_index=300,
    )
    model = AutoModelForImageTextToText.from_config(config).requires_grad_(False)
    randomise(model, config.text_config, seed=0)
    model.save_pretrained(tmp_path)
    make_tokenizer().save_pretrained(tmp_path)
    tokens = PROMPT[:300]
    expected = model(torch.tensor([tokens])).logits[0, :-1].log_softmax(-1)[range(299), tokens[1:]]
    assert logprobs(paceline, tmp_path, *EXACT, prompt=tokens) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("lfm2", "layer_types", ["conv"]),
        ("lfm3", "conv_L_cache", 9),
        ("granite-h", "time_step_limit", [0.0, 100.0]),
        ("granite-h", "mamba_n_heads", 5),
        ("nemotron-h", "hybrid_override_pattern", "M?"),
        ("nemotron-h", "mlp_hidden_act", "silu"),
        ("nemotron-h-moe", "moe_latent_size", 32),
        ("nemotron-h-moe", "n_group", 5),
        ("glm-flash", "kv_lora_rank", 48),
        ("glm-flash", "q_lora_rank", None),
    ],
)
def test_a_config_that_would_run_wrongly_is_refused_without_weights(
    paceline, tmp_path, name, key, value
):
    model_type, settings = MORE_FAMILIES[name]
    config = TINY_LLAMA | settings | {"model_type": model_type, key: value}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert key in refusal(paceline, tmp_path)
