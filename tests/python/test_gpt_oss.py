"""gpt-oss as it is published, in MXFP4. test_families.py holds its f32 form to transformers."""

import shutil

import gguf
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from commands import run_batch
from gguf_files import Type, from_folder
from gpt_oss import GPT_OSS
from oracle import oracle_logprobs
from test_gguf import EXACT, PROMPT, logprobs, refusal, save_family
from tiny_models import edit_json


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """One with random blocks for its experts, and one with what transformers decodes them to."""
    decoded = save_family(tmp_path_factory.mktemp("decoded"), *GPT_OSS["gpt-oss"])
    packed = shutil.copytree(decoded, tmp_path_factory.mktemp("packed") / "model")
    floats, codes = (load_file(folder / "model.safetensors") for folder in (decoded, packed))
    dice = np.random.default_rng(0)
    for name in [name for name in floats if name.endswith("_proj")]:
        experts, inputs, outputs = codes.pop(name).shape
        shape = experts, outputs, inputs // 32
        blocks = torch.from_numpy(dice.integers(256, size=(*shape, 16), dtype=np.uint8))
        # Large enough that gate and up are often clamped.
        scales = torch.from_numpy(dice.integers(121, 126, size=shape, dtype=np.uint8))
        codes |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
        floats[name] = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    for folder, tensors in (decoded, floats), (packed, codes):
        owned = {name: tensor.clone().contiguous() for name, tensor in tensors.items()}
        save_file(owned, folder / "model.safetensors", metadata={"format": "pt"})
    edit_json(packed / "config.json", quantization_config={"quant_method": "mxfp4"})
    return packed, decoded


def test_mxfp4_from_either_container(paceline, folders, tmp_path):
    packed, decoded = folders
    expected = oracle_logprobs(decoded, PROMPT).numpy()
    assert logprobs(paceline, packed, *EXACT) == pytest.approx(expected, abs=2e-3)

    model = from_folder(decoded)
    for name in [name for name in model.tensors if name.endswith("_exps.weight")]:
        model.tensors[name] = Type.MXFP4, gguf.quantize(model.tensors[name][1], Type.MXFP4)
    path = model.write(tmp_path / "model.gguf")
    assert logprobs(paceline, path, *EXACT) == pytest.approx(expected, abs=2e-3)

    # Both keep the experts as they are, which rounds otherwise than converting them does.
    kept = logprobs(paceline, packed, "--weights", "q8")
    assert np.array_equal(kept, logprobs(paceline, path, "--weights", "q8"))
    assert not np.array_equal(kept, logprobs(paceline, decoded, "--weights", "q8"))


def test_blocks_that_do_not_fit_the_config_are_refused(paceline, folders, tmp_path):
    folder = shutil.copytree(folders[0], tmp_path / "model")
    tensors, name = load_file(folder / "model.safetensors"), "mlp.experts.down_proj_scales"
    tensors[f"model.layers.1.{name}"] = torch.zeros(5, 96, 4, dtype=torch.uint8)
    save_file({n: t.clone() for n, t in tensors.items()}, folder / "model.safetensors")
    assert f"{name} must be U8 of the shape [5, 96, 5]" in refusal(paceline, folder)


def test_a_gguf_goes_on_past_the_end_of_a_message(paceline, folders, tmp_path):
    model = from_folder(folders[1])
    for id_, spelling in enumerate(["<|end|>", "<|call|>", "<|return|>"], start=298):
        model.keys["tokenizer.ggml.tokens"].value[id_] = spelling
        model.keys["tokenizer.ggml.token_type"].value[id_] = int(gguf.TokenType.CONTROL)
    del model.keys["tokenizer.ggml.merges"].value[10:]
    requests = [{"prompt": [5], "logit_bias": {i: 100}, "max_tokens": 3} for i in (298, 299, 300)]
    lines, _ = run_batch(paceline, model.write(tmp_path / "model.gguf"), requests)
    assert [line["usage"]["completion_tokens"] for line in lines] == [3, 1, 1]
