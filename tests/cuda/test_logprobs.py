"""The command on a GPU against transformers. docs/cuda.md says how to run it."""

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from commands import run, run_batch
from tiny_models import make_tiny_model

# Wide enough for the tuned tiles, with logits as spread as a trained model's.
SHAPE = {
    "vocab_size": 4000,
    "hidden_size": 512,
    "intermediate_size": 1408,
    "num_hidden_layers": 4,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "max_position_embeddings": 1024,
    "initializer_range": 0.05,
}

FAMILIES = {
    "llama": {},
    "qwen2": {},
    "qwen3": {},
    "gemma3_text": {"sliding_window": 150, "query_pre_attn_scalar": 64},
}


@pytest.fixture(scope="module", params=FAMILIES)
def model(request, paceline, tmp_path_factory):
    config = AutoConfig.for_model(request.param, **SHAPE, **FAMILIES[request.param])
    folder = make_tiny_model(tmp_path_factory.mktemp("model"), config, dtype=torch.bfloat16)
    done = run(paceline, "generate", folder, "hi", "--device", "cuda", "--max-tokens", 1)
    if "needs an NVIDIA" in done.stderr or "no CUDA back end" in done.stderr:
        pytest.skip(done.stderr)
    assert done.returncode == 0, done.stderr
    return folder


def logprob_errors(paceline, model, *flags, device="cuda"):
    """Of tokens sampled after prompts of several lengths, against transformers in f32."""
    generator = torch.Generator().manual_seed(0)
    prompts = [torch.randint(3, 4000, (n,), generator=generator).tolist() for n in (1, 90, 600)]
    fields = {"max_tokens": 100, "seed": 1, "logprobs": 0, "ignore_eos": True}
    requests = [{"prompt": prompt, "return_token_ids": True} | fields for prompt in prompts]
    lines, _ = run_batch(paceline, model, requests, "--device", device, "--kv-tokens", 4096, *flags)

    oracle = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    errors = []
    for prompt, line in zip(prompts, lines, strict=True):
        choice = line["choices"][0]
        tokens = choice["token_ids"]
        with torch.no_grad():
            logits = oracle(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1]
        expected = logits.log_softmax(-1)[range(100), tokens]
        errors.append((torch.tensor(choice["logprobs"]["token_logprobs"]) - expected).abs())
    errors = torch.cat(errors)
    print(
        oracle.config.model_type,
        device,
        *flags,
        f"mean {errors.mean():.2g}, largest {errors.max():.2g}",
    )
    return errors


def test_every_logprob_is_close_in_f32(paceline, model):
    assert logprob_errors(paceline, model, "--weights", "f32", "--kv-type", "f32").max() < 2e-3


def test_the_mean_error_is_small_at_the_defaults(paceline, model):
    assert logprob_errors(paceline, model).mean() < 0.05


def test_q8_is_no_worse_than_on_the_cpu(paceline, model):
    """Its error on random weights depends on the family, so the bound does too."""
    on_cpu = logprob_errors(paceline, model, "--weights", "q8", device="cpu").mean()
    assert logprob_errors(paceline, model, "--weights", "q8").mean() < 1.25 * on_cpu
