"""Published models too large for CI, against transformers in f32: `make test-published`."""

from pathlib import Path

import pytest
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoTokenizer

from commands import run, run_batch
from gguf_files import Type, from_folder, quantised_to
from oracle import oracle_logprobs

pytestmark = pytest.mark.published

TEXT = Path(__file__).resolve().parents[2] / "bench" / "accuracy.txt"


@pytest.mark.parametrize(
    ("name", "pre"),
    [
        ("ibm-granite/granite-3.1-1b-a400m-instruct", "refact"),
        ("allenai/OLMo-2-0425-1B-Instruct", "dbrx"),
    ],
)
def test_from_safetensors_and_from_gguf(paceline, tmp_path, name, pre):
    assert run(paceline, "pull", name, timeout=3600).returncode == 0
    folder = Path(hf_hub_download(name, "config.json")).parent
    tokens = AutoTokenizer.from_pretrained(folder).encode(TEXT.read_text())[:300]
    expected = oracle_logprobs(folder, tokens)
    # Its weights are bf16, so this file holds them exactly.
    gguf = from_folder(folder, quantised_to(Type.BF16), pre).write(tmp_path / "model.gguf")
    request = {"prompt": tokens, "echo": True, "logprobs": 0, "max_tokens": 0}
    for model in (folder, gguf):
        (line,), _ = run_batch(paceline, model, [request], "--weights", "f32", "--kv-type", "f32")
        found = torch.tensor(line["choices"][0]["logprobs"]["token_logprobs"][1:])
        error = (found - expected).abs().max()
        print(f"{model.name}: greatest error {error:.2e} over {len(found)} tokens")
        assert error < 2e-3
