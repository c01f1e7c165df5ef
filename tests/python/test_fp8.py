"""Checkpoints in FP8 run as their values do. PyTorch rounds to that type, and widens it again."""

import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from commands import run
from oracle import oracle_logprobs
from test_gguf import EXACT, PROMPT, logprobs, refusal
from tiny_models import edit_json

TOKENS = PROMPT[:100]
SCHEMES = {
    "blocks": ({"quant_method": "fp8", "weight_block_size": [16, 32]}, "_scale_inv", (16, 32)),
    "whole": ({"quant_method": "fp8", "activation_scheme": "static"}, "_scale_inv", (999, 999)),
    "rows": (
        {"quant_method": "compressed-tensors", "format": "float-quantized"},
        "_scale",
        (1, 999),
    ),
}


def to_fp8(source, folder, scheme):
    """Returns a folder in FP8, and one with the same values in f32."""
    config, ending, block = SCHEMES[scheme]
    stored = load_file(source / "model.safetensors")
    widened = dict(stored)
    for name in [name for name in stored if "_proj" in name]:
        weights = stored[name]
        scales = torch.nn.functional.max_pool2d(weights.abs()[None], block, ceil_mode=True)[0] / 448
        spread = scales.repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)
        spread = spread[: weights.shape[0], : weights.shape[1]]
        stored[name] = (weights / spread).to(torch.float8_e4m3fn)
        stored[name + ending] = scales.reshape(()) if scheme == "whole" else scales
        widened[name] = stored[name].float() * spread
    for name, tensors in (("fp8", stored), ("f32", widened)):
        shutil.copytree(source, folder / name)
        save_file(tensors, folder / name / "model.safetensors", metadata={"format": "pt"})
    edit_json(folder / "fp8" / "config.json", quantization_config=config)
    return folder / "fp8", folder / "f32"


@pytest.mark.parametrize("scheme", SCHEMES)
def test_it_is_converted_like_any_other(paceline, tiny_llama, tmp_path, scheme):
    narrow, wide = to_fp8(tiny_llama, tmp_path, scheme)
    expected = oracle_logprobs(wide, TOKENS).numpy()
    assert logprobs(paceline, narrow, *EXACT, prompt=TOKENS) == pytest.approx(expected, abs=2e-3)
    at_q8 = list(logprobs(paceline, wide, prompt=TOKENS))
    assert list(logprobs(paceline, narrow, prompt=TOKENS)) == at_q8
    assert (
        "run at q8"
        in run(paceline, "generate", narrow, "a", "--max-tokens", "1", "--weights", "stored").stderr
    )


@pytest.mark.parametrize("scales", [None, torch.ones(7, 7), torch.ones(0)])
def test_scales_that_are_absent_or_do_not_fit_are_named(paceline, tiny_llama, tmp_path, scales):
    narrow, _ = to_fp8(tiny_llama, tmp_path, "blocks")
    tensors, name = load_file(narrow / "model.safetensors"), "model.layers.1.mlp.up_proj.weight"
    del tensors[f"{name}_scale_inv"]
    save_file(
        tensors | ({} if scales is None else {f"{name}_scale_inv": scales}),
        narrow / "model.safetensors",
    )
    assert f"{name} is in FP8" in refusal(paceline, narrow)
