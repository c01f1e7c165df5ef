"""A model in GGUF runs as the same model in safetensors does, or is refused by name."""

import copy
import random
import re
import shutil
import zlib

import gguf
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from commands import run, run_batch
from gemma4 import GEMMA4
from gguf_files import QUANTISABLE_TYPES, Type, from_folder, quantised_to, random_tensor
from gpt_oss import GPT_OSS
from more_families import MORE_FAMILIES
from oracle import logprobs_of, oracle_logprobs
from rounding import (
    MARGIN,
    choose_every_expert,
    expect,
    load_with_matrices,
    round_bf16_inputs,
    round_block_inputs,
)
from tiny_models import edit_json, make_tiny_model, tiny_config

EXACT = ["--weights", "f32", "--kv-type", "f32", "--threads", "1"]
# As many tokens as rounding.MARGIN needs.
PROMPT = random.Random(0).choices(range(3, 290), k=600)
TYPE_NAMES = [
    *(kind.name for kind in QUANTISABLE_TYPES),
    *("Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS"),
    *("Q2_K", "Q3_K", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S", "MXFP4"),
]
# Rows are whole units of the largest blocks.
WIDE = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 8, "head_dim": 32}
WIDE["initializer_range"] = 0.08
WHOLE_BLOCKS = {"hidden_size": 96, "head_dim": 16, "intermediate_size": 160}

ORIGINAL = {"original_max_position_embeddings": 64}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LONG_ROPE = {"type": "longrope", "short_factor": [1, 1, 1.5, 2], "long_factor": [1, 2, 4, 7]}
EXPERTS = {"num_experts": 5, "num_experts_per_tok": 2, "moe_intermediate_size": 64}
GRANITE = {"embedding_multiplier": 3.0, "residual_multiplier": 0.4, "logits_scaling": 2.0}
GEMMA = {"sliding_window": 20, "query_pre_attn_scalar": 16, "tie_word_embeddings": True}
LINEAR = {"rope_type": "linear", "factor": 4.0}
FAMILIES = {
    "llama": ("llama", {}),
    "llama with biases": ("llama", {"attention_bias": True, "mlp_bias": True}),
    "llama 3": ("llama", {"rope_scaling": LLAMA3 | ORIGINAL, "tie_word_embeddings": True}),
    "mistral": ("mistral", {"sliding_window": None, "rope_scaling": LINEAR}),
    "qwen2": ("qwen2", {"rope_scaling": {"rope_type": "yarn", "factor": 8.0} | ORIGINAL}),
    "qwen3": ("qwen3", {}),
    "qwen3_moe": ("qwen3_moe", EXPERTS | {"norm_topk_prob": True}),
    "phi3": ("phi3", {"head_dim": 12, "sliding_window": 20, "pad_token_id": 0}),
    "phi3 long": (
        "phi3",
        {
            "hidden_size": 96,
            "partial_rotary_factor": 0.5,
            "rope_scaling": LONG_ROPE,
            "pad_token_id": 0,
        }
        | ORIGINAL,
    ),
    "gemma3": ("gemma3_text", GEMMA | {"num_hidden_layers": 7, "rope_scaling": LINEAR}),
    "granite": ("granite", GRANITE | {"head_dim": 12, "attention_multiplier": 0.2}),
    "granitemoe": (
        "granitemoe",
        GRANITE | {"head_dim": 12, "attention_multiplier": 0.2, "num_local_experts": 5},
    ),
    "smollm3": ("smollm3", {"num_hidden_layers": 5, "pad_token_id": 0}),
    **GEMMA4,
    **GPT_OSS,
    **MORE_FAMILIES,
}


def logprobs(paceline, model, *flags, prompt=PROMPT):
    """Of each token of the prompt."""
    request = {"prompt": prompt, "max_tokens": 0, "echo": True, "logprobs": 0}
    (line,), _ = run_batch(paceline, model, [request], *flags)
    return np.array(line["choices"][0]["logprobs"]["token_logprobs"][1:])


def refusal(paceline, model, *flags):
    done = run(paceline, "generate", model, "hi", "--max-tokens", "1", "--threads", "1", *flags)
    assert done.returncode == 1, done.stderr
    return done.stderr.splitlines()[-1]


def save_family(folder, model_type, settings):
    config = tiny_config(model_type, max_position_embeddings=1024, **settings)
    return make_tiny_model(folder, config)


@pytest.fixture(scope="module")
def wide_folder(tmp_path_factory):
    return save_family(tmp_path_factory.mktemp("wide"), "llama", WIDE)


@pytest.fixture
def llama(tiny_llama):
    return from_folder(tiny_llama)


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family(paceline, tmp_path, name):
    folder = save_family(tmp_path / "model", *FAMILIES[name])
    path = from_folder(folder).write(tmp_path / "model.gguf")
    expected = oracle_logprobs(folder, PROMPT).numpy()
    assert logprobs(paceline, path, *EXACT) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("scale", [{"attention_factor": 0.7}, {"attn_factor": 0.8782488562869419}])
def test_both_meanings_of_yarns_attention_factor(paceline, tmp_path, scale):
    rope = {"rope_type": "yarn", "factor": 4.0} | ORIGINAL | scale
    folder = save_family(tmp_path / "model", "qwen3", {"rope_scaling": rope})
    model = from_folder(folder)
    (model.keys["qwen3.rope.scaling.yarn_attn_factor"],) = scale.values()
    found = logprobs(paceline, model.write(tmp_path / "model.gguf"), *EXACT)
    assert found == pytest.approx(oracle_logprobs(folder, PROMPT).numpy(), abs=2e-3)


def test_yarns_usual_magnitude_is_not_applied_twice(paceline, tmp_path):
    folder = save_family(tmp_path / "model", *FAMILIES["olmo3"])
    model = from_folder(folder)
    model.keys["olmo2.rope.scaling.attn_factor"] = 1.2079441547
    found = logprobs(paceline, model.write(tmp_path / "model.gguf"), *EXACT)
    assert found == pytest.approx(oracle_logprobs(folder, PROMPT).numpy(), abs=2e-3)


def assert_it_runs_as_decoded(paceline, folder, store, scratch):
    """Holds a GGUF to transformers, which gets the weights as the gguf package decodes them."""
    decoded, kinds = load_file(folder / "model.safetensors"), {}

    def store_and_decode(name, values):
        kinds[name], rows = store(name, values)
        decoded[name] = torch.tensor(gguf.dequantize(rows, kinds[name]))
        return kinds[name], rows

    path = from_folder(folder, store_and_decode).write(scratch / "model.gguf")
    twin = shutil.copytree(folder, scratch / "decoded")
    save_file(decoded, twin / "model.safetensors", metadata={"format": "pt"})
    model, matrices = load_with_matrices(twin)
    exact = logprobs_of(model, PROMPT).numpy()
    assert logprobs(paceline, path, *EXACT) == pytest.approx(exact, abs=2e-3)

    # As stored, only the activations are rounded. Experts change their names as they are loaded.
    roundings = {Type.F32: None, Type.F16: None, Type.BF16: round_bf16_inputs}
    inputs = {m: roundings.get(kinds.get(name), round_block_inputs) for name, m in matrices.items()}
    error = np.abs(logprobs(paceline, path, "--kv-type", "q8") - exact).mean()
    bound = expect(model, PROMPT, inputs).bound
    print(f"mean error {error:.4f}, bound {bound:.4f}")
    assert error < bound


# The blocks of gpt-oss's experts and of GLM's keys run along columns, and have their own tests.
@pytest.mark.parametrize(
    "name", [name for name in FAMILIES if name not in ("gpt-oss", "glm-flash")]
)
def test_each_family_in_blocks(paceline, tmp_path, name):
    model_type, settings = FAMILIES[name]
    folder = save_family(tmp_path / "model", model_type, settings | WHOLE_BLOCKS)
    assert_it_runs_as_decoded(
        paceline, choose_every_expert(folder), quantised_to(Type.Q4_0), tmp_path
    )


@pytest.mark.parametrize("kind", QUANTISABLE_TYPES, ids=lambda kind: kind.name)
def test_each_type_that_the_package_quantises(paceline, wide_folder, tmp_path, kind):
    assert_it_runs_as_decoded(paceline, wide_folder, quantised_to(kind), tmp_path)


def at_random(kind_of):
    def store(name, values):
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        return random_tensor(Type[kind_of(name, rng)], values.shape, rng)

    return store


@pytest.mark.parametrize("kind", TYPE_NAMES[3:])
def test_random_blocks_of_each_type(paceline, wide_folder, tmp_path, kind):
    assert_it_runs_as_decoded(paceline, wide_folder, at_random(lambda *_: kind), tmp_path)


@pytest.mark.parametrize("kind", ["Q4_K", "Q5_K", "IQ4_XS"])
def test_the_mixes_that_are_published(paceline, wide_folder, tmp_path, kind):
    """As Q4_K_M and its like: the head, and in some layers V and the last matrix, are finer."""
    finer = re.compile(r"lm_head|layers\.1\..*(v_proj|down_proj)")
    store = at_random(lambda name, _: "Q6_K" if finer.search(name) else kind)
    assert_it_runs_as_decoded(paceline, wide_folder, store, tmp_path)


def test_a_gate_and_an_up_of_different_types_keep_their_values(paceline, wide_folder, tmp_path):
    store = at_random(lambda name, _: "IQ3_S" if "gate_proj" in name else "Q4_K")
    assert_it_runs_as_decoded(paceline, wide_folder, store, tmp_path)
    done = run(paceline, "generate", tmp_path / "model.gguf", "hi", "--max-tokens", "1")
    assert (done.returncode, "run at q8" in done.stderr) == (0, False)


def test_any_mix_of_types(paceline, wide_folder, tmp_path):
    """Tensors that make one matrix but cannot be fused run at q8, which has its own tests."""
    model = from_folder(wide_folder, at_random(lambda _, rng: rng.choice(TYPE_NAMES)))
    path = model.write(tmp_path / "mixed.gguf")
    model.tensors = {name: gguf.dequantize(r, kind) for name, (kind, r) in model.tensors.items()}
    expected = logprobs(paceline, model.write(tmp_path / "decoded.gguf"), *EXACT)
    assert logprobs(paceline, path, *EXACT) == pytest.approx(expected, abs=1e-5)
    as_stored, at_q8 = (
        np.abs(logprobs(paceline, path, "--threads", "1", *flags) - expected).mean()
        for flags in ([], ["--weights", "q8"])
    )
    assert as_stored < MARGIN * at_q8


def test_a_gguf_runs_as_stored_unless_asked(paceline, wide_folder, tmp_path):
    path = from_folder(wide_folder, quantised_to(Type.Q4_0)).write(tmp_path / "any name")
    for flags, named in [([], "stored"), (["--weights", "bf16"], "bf16")]:
        done = run(paceline, "generate", path, "hi", "--max-tokens", "1", "--threads", "1", *flags)
        assert re.search(rf"\b{named} weights", done.stderr), done.stderr


def test_a_gguf_drafts_for_safetensors_and_the_reverse(paceline, tiny_llama, llama, tmp_path):
    path = llama.write(tmp_path / "model.gguf")
    request = {"messages": [{"role": "user", "content": "the fox"}], "max_tokens": 24, "seed": 1}
    request |= {"ignore_eos": True, "return_token_ids": True}
    (plain,), _ = run_batch(paceline, tiny_llama, [request], *EXACT, "--draft", "none")
    for target, draft in [(tiny_llama, path), (path, tiny_llama)]:
        flags = [*EXACT, "--draft", draft, "--draft-tokens", "3"]
        (line,), stats = run_batch(paceline, target, [request], *flags)
        assert line["prompt_token_ids"] == plain["prompt_token_ids"]
        assert line["choices"][0]["token_ids"] == plain["choices"][0]["token_ids"]
        assert stats["accepted_tokens"] > 8


@pytest.mark.parametrize(
    ("keys", "token"),
    [({}, 2), ({"tokenizer.ggml.eot_token_id": 77}, 77), ({"tokenizer.ggml.eos_token_id": 77}, 2)],
    ids=["eos", "eot", "spelled as an end of turn"],
)
def test_what_ends_an_answer(paceline, llama, tmp_path, keys, token):
    llama.keys |= keys
    requests = [{"prompt": [5], "max_tokens": 3, "logit_bias": {t: 100}} for t in (token, 78)]
    lines, _ = run_batch(paceline, llama.write(tmp_path / "a.gguf"), requests, *EXACT)
    assert [line["choices"][0]["finish_detail"] for line in lines] == ["eos", "max_tokens"]


def test_gemma_4_has_its_bos_and_eos_whatever_its_file_says(paceline, llama, tmp_path):
    tokens = ["<pad>", "<eos>", "<bos>", "a", "aa", *(f"<0x{i:02X}>" for i in range(256))]
    vocabulary = {"model": "gemma4", "tokens": tokens, "merges": ["a a"], "add_bos_token": False}
    vocabulary |= {"token_type": [3, 1, 3, 1, 1] + [6] * 256, "bos_token_id": 2, "eos_token_id": 0}
    llama.keys |= {f"tokenizer.ggml.{key}": value for key, value in vocabulary.items()}
    request = {"prompt": "aa", "max_tokens": 3, "logit_bias": {1: 100}, "return_token_ids": True}
    (line,), _ = run_batch(paceline, llama.write(tmp_path / "a.gguf"), [request], *EXACT)
    assert (line["prompt_token_ids"][0], line["choices"][0]["finish_detail"]) == (2, "eos")


def test_sampling_defaults_come_from_the_file(paceline, llama, tmp_path):
    llama.keys["general.sampling.top_k"] = 1
    request = {
        "prompt": [5, 6],
        "max_tokens": 12,
        "ignore_eos": True,
        "return_token_ids": True,
    }
    requests = [request, request | {"temperature": 0}]
    lines, _ = run_batch(paceline, llama.write(tmp_path / "a.gguf"), requests, *EXACT)
    assert lines[0]["choices"][0]["token_ids"] == lines[1]["choices"][0]["token_ids"]


def test_suppressed_tokens_are_never_written(paceline, tiny_llama, llama, tmp_path):
    llama.keys["tokenizer.ggml.suppress_tokens"] = [77, 5000]
    folder = shutil.copytree(tiny_llama, tmp_path / "model")
    edit_json(folder / "generation_config.json", suppress_tokens=[77, 5000])
    request = {"prompt": [5], "max_tokens": 3, "return_token_ids": True, "presence_penalty": 0.1}
    for model in (folder, llama.write(tmp_path / "a.gguf")):
        (line,), _ = run_batch(paceline, model, [request | {"logit_bias": {77: 100, 78: 60}}])
        assert line["choices"][0]["token_ids"] == [78] * 3


def test_a_split_model(paceline, llama, tmp_path):
    expected = logprobs(paceline, llama.write(tmp_path / "whole.gguf"), *EXACT, prompt=PROMPT[:150])
    llama.write(tmp_path / "a.gguf", split_max_tensors=8)
    first, second, third = sorted(tmp_path.glob("a-*.gguf"))
    for part in (first, third):
        assert list(logprobs(paceline, part, *EXACT, prompt=PROMPT[:150])) == list(expected)
    third.write_bytes(second.read_bytes())
    assert f"{third}: split.no must be 2" in refusal(paceline, first)
    second.unlink()
    assert str(second) in refusal(paceline, first)
    assert "-00001-of-00003.gguf" in refusal(paceline, first.rename(tmp_path / "renamed.gguf"))
    assert "give the first" in refusal(paceline, third)


def test_a_cut_file_is_named_even_as_a_drafter(paceline, tiny_llama, llama, tmp_path):
    path = llama.write(tmp_path / "model.gguf")
    whole = path.read_bytes()
    for size in (0, 3, 20, 2000, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        assert f"{path} is cut short" in refusal(paceline, path)
        assert f"{path} is cut short" in refusal(paceline, tiny_llama, "--draft", path)


@pytest.mark.parametrize(
    ("key", "value", "named"),
    [
        ("llama.rope.scaling.type", "dynamic", 'none, linear, yarn.*"dynamic"'),
        ("llama.rope.scaling.type", "longrope", "longrope with its tensors"),
        ("llama.rope.dimension_count", 8, "partial rotation"),
        ("llama.expert_count", 8, "mixture of experts"),
        ("llama.final_logit_softcapping", 30.0, "soft capping"),
        ("llama.attention.causal", False, "does not generate text"),
        ("llama.attention.head_count", None, "head_count must be .* missing"),
        ("llama.attention.head_count", [6, 6], "head_count must be .* a list of 2"),
        ("llama.attention.head_count_kv", 4, "a divisor"),
        ("llama.block_count", 3, "no tensor blk.2.attn_norm.weight"),
        ("llama.block_count", 1, "has the tensor blk.1"),
        ("llama.embedding_length", 64, "has the shape"),
        ("tokenizer.ggml.model", "t5", r'\(gpt2, llama, gemma4\).*"t5"'),
        ("tokenizer.ggml.pre", "falcon", 'qwen2.*"falcon"'),
        ("tokenizer.ggml.pre", None, "qwen2.*missing"),
        ("tokenizer.ggml.merges", ["no such"], "not in the vocabulary"),
        ("tokenizer.ggml.token_type", [1, 1], "a list of 301"),
        ("tokenizer.ggml.eos_token_id", 301, "from 0 to 300"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(paceline, llama, tmp_path, key, value, named):
    llama.keys[key] = value
    path = llama.write(tmp_path / "model.gguf")
    assert re.search(f"{re.escape(str(path))}.*{named}", refusal(paceline, path))


def test_a_file_that_cannot_be_run_may_still_tokenize(paceline, llama, tmp_path):
    def problem(model):
        path = model.write(tmp_path / "model.gguf")
        assert run(paceline, "tokenize", path, stdin="<|im_end|>").stdout.strip() == "[2]"
        return refusal(paceline, path)

    other = copy.deepcopy(llama)
    other.architecture = "mamba"
    assert re.search('"mamba", which Paceline does not run. It runs .*llama', problem(other))
    llama.tensors["output.weight"] = Type.IQ1_S, np.zeros((301, 50), np.uint8)
    assert re.search("output.weight has the type IQ1_S.*Q4_K", problem(llama))
    llama.tensors = {}
    assert "only a vocabulary" in problem(llama)
