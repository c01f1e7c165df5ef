"""A model is read as transformers reads it, however it was saved."""

import json
import random
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import LlamaForCausalLM

from commands import run, run_batch
from tiny_models import TINY_LLAMA, edit_json, make_tiny_llama

EXACT = ["--weights", "f32", "--kv-type", "f32", "--threads", "1"]
# Long, so that a wrong RoPE frequency shows.
PROMPT = random.Random(0).choices(range(3, TINY_LLAMA["vocab_size"]), k=400)
GREEDY = {"prompt": PROMPT, "max_tokens": 6, "temperature": 0, "return_token_ids": True}
LLAMA3 = {
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


@pytest.fixture
def model(tiny_llama, tmp_path):
    """A copy that a test may change."""
    return shutil.copytree(tiny_llama, tmp_path / "a model")


def remove_tensor(folder, name):
    tensors = load_file(folder / "model.safetensors")
    del tensors[name]
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})


def assert_agrees(paceline, folder, oracle_folder=None):
    """Compares the logprobs of the tokens that Paceline picks. Returns its standard error."""
    done = run_batch(paceline, folder, [GREEDY | {"logprobs": 0, "ignore_eos": True}], *EXACT)
    choice = done.lines[0]["choices"][0]
    tokens = choice["token_ids"]
    oracle = LlamaForCausalLM.from_pretrained(oracle_folder or folder, dtype=torch.float32)
    with torch.no_grad():
        logits = oracle(torch.tensor([PROMPT + tokens[:-1]])).logits[0, -len(tokens) :]
    expected = logits.log_softmax(-1)[range(len(tokens)), tokens].tolist()
    assert choice["logprobs"]["token_logprobs"] == pytest.approx(expected, abs=5e-4)
    return done.stderr


def refusal(paceline, folder, *flags):
    done = run(paceline, "generate", folder, "hi", "--max-tokens", "1", *flags)
    assert done.returncode == 1, done.stderr
    return done.stderr.splitlines()[-1]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_each_stored_type(paceline, tmp_path, dtype):
    assert_agrees(paceline, make_tiny_llama(tmp_path, dtype=dtype))


def test_shards_are_read_by_the_index_alone(paceline, tmp_path):
    folder = make_tiny_llama(tmp_path / "sharded", max_shard_size="200KB")
    other = make_tiny_llama(tmp_path / "other", seed=1)
    shutil.copy(other / "model.safetensors", folder / "consolidated.safetensors")
    assert_agrees(paceline, folder)
    shard = sorted(folder.glob("model-*.safetensors"))[1]
    shard.unlink()
    assert shard.name in refusal(paceline, folder)


def test_head_size_and_kv_heads_may_be_left_out(paceline, tmp_path):
    folder = make_tiny_llama(tmp_path, hidden_size=96, num_key_value_heads=6)
    edit_json(folder / "config.json", head_dim=..., num_key_value_heads=...)
    assert_agrees(paceline, folder)


def test_tied_with_no_head_shares_the_embedding(paceline, model):
    edit_json(model / "config.json", tie_word_embeddings=True)
    remove_tensor(model, "lm_head.weight")
    assert "tie" not in assert_agrees(paceline, model).replace(str(model), "")


def test_tied_with_another_head_uses_the_head_and_warns(paceline, model, tiny_llama):
    edit_json(model / "config.json", tie_word_embeddings=True)
    assert "tie" in assert_agrees(paceline, model, tiny_llama).replace(str(model), "")


@pytest.mark.parametrize("tensor", ["lm_head.weight", "model.layers.1.mlp.up_proj.weight"])
def test_a_missing_tensor_is_named(paceline, model, tensor):
    remove_tensor(model, tensor)
    assert tensor in refusal(paceline, model)


def test_a_tensor_of_the_wrong_shape_is_named(paceline, model):
    edit_json(model / "config.json", intermediate_size=151)
    message = refusal(paceline, model)
    assert all(part in message for part in ("mlp", "150", "151"))


@pytest.mark.parametrize(
    ("kind", "fields"), [("default", {}), ("linear", {"factor": 4.0}), ("llama3", LLAMA3)]
)
def test_every_spelling_of_rope(paceline, model, tmp_path, kind, fields):
    oracle = make_tiny_llama(tmp_path / "oracle", rope_scaling={"rope_type": kind, **fields})
    theta = {"rope_theta": TINY_LLAMA["rope_theta"]}
    moved = {"rope_type": kind, **theta, **fields}
    for spelling in (
        {"rope_scaling": {"type": kind, **fields}, "rope_parameters": ..., **theta},
        {"rope_scaling": {"rope_type": kind, **fields}},
        {"rope_scaling": ..., "rope_theta": ..., "rope_parameters": moved},
    ):
        edit_json(model / "config.json", **spelling)
        assert_agrees(paceline, model, oracle)


def test_an_unknown_rope_type_is_refused(paceline, model):
    edit_json(model / "config.json", rope_scaling={"rope_type": "dynamic", "factor": 2.0})
    assert "dynamic" in refusal(paceline, model)


def test_each_eos_of_the_generation_config_stops(paceline, model):
    def choice():
        return run_batch(paceline, model, [GREEDY], *EXACT).lines[0]["choices"][0]

    tokens = choice()["token_ids"]
    unused = next(token for token in PROMPT if token not in tokens)
    for eos in ([tokens[2], unused], [unused, tokens[2]]):
        edit_json(model / "generation_config.json", eos_token_id=eos)
        stopped = choice()
        assert stopped["finish_detail"] == "eos"
        assert stopped["token_ids"] == tokens[: tokens.index(tokens[2]) + 1]


def test_the_template_may_be_in_either_file(paceline, model):
    chat = {"messages": [{"role": "user", "content": "hi"}], "max_tokens": 1}

    def prompt():
        request = chat | {"return_token_ids": True}
        return run_batch(paceline, model, [request], *EXACT).lines[0]["prompt_token_ids"]

    config, template = model / "tokenizer_config.json", model / "chat_template.jinja"
    assert "chat_template" not in json.loads(config.read_text())
    from_its_own_file = prompt()
    assert from_its_own_file[0] == TINY_LLAMA["bos_token_id"]
    edit_json(config, chat_template=template.read_text())
    template.unlink()
    assert prompt() == from_its_own_file


def test_json_files_saved_on_windows(paceline, model, tiny_llama):
    for path in model.glob("*.json"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert_agrees(paceline, model, tiny_llama)


@pytest.mark.parametrize("kept", [0, 100, 100_000, -1])
def test_a_cut_file_is_named_for_a_drafter_too(paceline, model, tiny_llama, kept):
    weights = model / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:kept])
    assert f"{weights} is cut short" in refusal(paceline, model)
    assert f"{weights} is cut short" in refusal(paceline, tiny_llama, "--draft", model)


@pytest.mark.parametrize("file", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_missing_file_is_named(paceline, model, file):
    (model / file).unlink()
    assert file in refusal(paceline, model)
