"""LoRA adapters, held to PEFT and to the exactness promise."""

import random
import shutil
from contextlib import closing

import gguf
import numpy as np
import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file, save_file

import gguf_files
import rounding
from commands import from_jsonl, run, run_batch, to_jsonl
from mock_hub import MODEL, MockHub
from paceline import LLM, LLMEngine, LoRARequest, SamplingParams
from served import COMPLETIONS, client_of
from server_process import ServerProcess
from test_families import CASES, F32
from tiny_adapters import adapted_logprobs, make_adapter
from tiny_models import edit_json, make_tiny_llama, make_tiny_model, tiny_config

PROMPT = random.Random(1).choices(range(3, 301), k=150)
SAMPLING = {"max_tokens": 12, "temperature": 0.7, "seed": 1, "logprobs": 2, "ignore_eos": True}
WEIGHTS = "adapter_model.safetensors"


def modules(**adapters):
    return [word for name in adapters for word in ("--lora-modules", f"{name}={adapters[name]}")]


def errors(paceline, base, adapter, expected, *flags, tokens=PROMPT):
    request = {"model": "a", "prompt": tokens, "echo": True, "logprobs": 0, "max_tokens": 0}
    (line,), _ = run_batch(paceline, base, [request], *modules(a=adapter), "--threads", 1, *flags)
    assert line["model"] == "a"
    return (torch.tensor(line["choices"][0]["logprobs"]["token_logprobs"][1:]) - expected).abs()


@pytest.fixture(scope="module")
def adapters(tiny_llama, tmp_path_factory):
    """The second needs two panels for one matrix, and leaves other matrices alone."""
    folder = tmp_path_factory.mktemp("adapters")
    some = {"r": 19, "target_modules": ["q_proj", "v_proj", "up_proj"]}
    return {
        "a": make_adapter(tiny_llama, folder / "a"),
        "b": make_adapter(tiny_llama, folder / "b", seed=1, **some),
    }


# Between them: biases, fused and shared tensors, gates, recurrence, shared experts, and routers.
FAMILIES = {
    "llama-yarn-biases": "all-linear",
    "phi3": "all-linear",
    "qwen3.5": "all-linear",
    "qwen3-next": r".*(_attn\.\w*proj\w*|shared_expert_gate)",
    "qwen3.5-moe": r".*shared_expert\.\w+_proj",
    "gemma4-small": "all-linear",
    "lfm2": "all-linear",
    "nemotron-h": r".*\.(in|q|up|down)_proj",
}


@pytest.mark.parametrize("name", FAMILIES)
def test_f32_matches_peft(paceline, tmp_path, name):
    model_type, settings = CASES[name]
    config = tiny_config(model_type, **{"max_position_embeddings": 4096} | settings)
    base = make_tiny_model(tmp_path / "base", config)
    adapter = make_adapter(base, tmp_path / "adapter", target_modules=FAMILIES[name])
    expected = adapted_logprobs(base, adapter, PROMPT)
    assert errors(paceline, base, adapter, expected, *F32).max() < 2e-3


def test_scales_ranks_and_layers_follow_the_config(paceline, tiny_llama, tmp_path):
    adapter = make_adapter(
        tiny_llama,
        tmp_path,
        target_modules=["k_proj", "o_proj", "gate_proj", "down_proj"],
        use_rslora=True,
        exclude_modules=["layers.0.self_attn.o_proj"],
        rank_pattern={"k_proj": 33, "^model.layers.1.mlp.down_proj": 1},
        alpha_pattern={r"layers\.[1-9]\.mlp\.gate_proj": 2.5, "proj": 100, "gate_proj": 14},
    )
    expected = adapted_logprobs(tiny_llama, adapter, PROMPT)
    assert errors(paceline, tiny_llama, adapter, expected, *F32).max() < 2e-3

    # Older adapters are pickles.
    torch.save(load_file(adapter / WEIGHTS), adapter / "adapter_model.bin")
    (adapter / WEIGHTS).unlink()
    assert errors(paceline, tiny_llama, adapter, expected, *F32).max() < 2e-3


def round_rows(rows, limit):
    """lora_B, or its inputs, at a rank of 16."""
    unit = abs(rows).max(-1, keepdims=True) / limit
    return (rows / unit).round() * unit


def round_q8_0(weights):
    kind = gguf.GGMLQuantizationType.Q8_0
    return gguf.dequantize(gguf.quantize(weights, kind), kind)


@pytest.fixture(scope="module")
def in_whole_blocks(tmp_path_factory):
    """A model that GGUF can quantise, and an adapter."""
    folder = tmp_path_factory.mktemp("blocks")
    sizes = {"hidden_size": 96, "intermediate_size": 160, "max_position_embeddings": 1024}
    base = make_tiny_llama(folder / "base", **sizes)
    return base, make_adapter(base, folder / "adapter", r=16, lora_alpha=32)


# How the base's weights, the adapter's lora_A, and the inputs of both are rounded.
PRECISIONS = {
    "bf16": (rounding.round_bf16_inputs,) * 3,
    "q8": (rounding.round_q8, rounding.round_q8, rounding.round_span_inputs),
    "q4": (rounding.round_q4, rounding.round_q8, rounding.round_span_inputs),
    "stored": (round_q8_0, round_q8_0, rounding.round_block_inputs),
}


@pytest.mark.parametrize("weights", PRECISIONS)
def test_only_rounding_parts_other_precisions_from_peft(
    paceline, in_whole_blocks, tmp_path, weights
):
    base, adapter = in_whole_blocks
    tokens = random.Random(2).choices(range(3, 301), k=600)
    round_base, round_down, round_inputs = PRECISIONS[weights]
    model, matrices = rounding.load_with_matrices(base)
    roundings = dict.fromkeys(matrices.values(), round_base) | {model.lm_head.weight: round_down}
    model = PeftModel.from_pretrained(model, adapter).requires_grad_(False)
    inputs = {}
    for name, matrix in model.named_parameters():
        if "lora_A" in name:
            roundings[matrix] = round_down
        elif "lora_B" in name and weights != "bf16":
            matrix.copy_(torch.from_numpy(round_rows(matrix.numpy(), 63)))
            inputs[matrix] = lambda terms: round_rows(terms, 127)
    for matrix, how in roundings.items():
        matrix.copy_(torch.from_numpy(how(matrix.numpy())))
    expected = rounding.expect(model, tokens, inputs | dict.fromkeys(roundings, round_inputs))

    if weights == "stored":
        store = gguf_files.quantised_to(gguf.GGMLQuantizationType.Q8_0)
        base = gguf_files.from_folder(base, store).write(tmp_path / "base.gguf")
    flags = ["--weights", weights, "--kv-type", "q8"]
    error = errors(paceline, base, adapter, expected.logprobs, *flags, tokens=tokens).mean().item()
    print(f"{weights}: mean error {error:.4f}, bound {expected.bound:.4f}")
    assert error < expected.bound


def test_a_gate_of_another_type_with_the_same_values_changes_no_bit(
    paceline, in_whole_blocks, tmp_path
):
    base, adapter = in_whole_blocks
    model = gguf_files.from_folder(base, gguf_files.quantised_to(gguf_files.Type.Q4_0))
    alike = errors(paceline, model.write(tmp_path / "alike.gguf"), adapter, 0)
    for name in [name for name in model.tensors if "ffn_gate" in name]:
        rows = model.tensors[name][1]
        scales, codes = np.hsplit(rows.reshape(-1, 18), [2])
        wider = np.hstack([scales, (codes & 15) - 8, (codes >> 4) - 8])
        model.tensors[name] = gguf_files.Type.Q8_0, wider.reshape(len(rows), -1)
    assert errors(paceline, model.write(tmp_path / "unlike.gguf"), adapter, 0).equal(alike)


@pytest.mark.parametrize("weights", ["f32", "q8", "q4"])
def test_company_speculation_and_the_cache_change_no_bit(paceline, tiny_llama, adapters, weights):
    # Each prompt comes with every adapter, and so would meet the others' blocks in the cache.
    requests = [
        SAMPLING | {"prompt": PROMPT[:length]} | model
        for length in (150, 70, 3)
        for model in ({"model": "a"}, {}, {"model": "b"})
    ]
    requests.append({"prompt": PROMPT[:40], "model": "b", "num_beams": 3, "max_tokens": 5})

    def generate(requests, *flags):
        lines, stats = run_batch(paceline, tiny_llama, requests, "--weights", weights, *flags)
        return [line["choices"] for line in lines], stats

    alone = ["--draft", "none", "--threads", 1, "--max-seqs", 1, "--no-prefix-cache"]
    plain, _ = generate(requests, *modules(**adapters), *alone, "--isa", "reference")
    assert plain[0] != plain[1] != plain[2] != plain[0]
    assert generate(requests[1:9:3], *alone)[0] == plain[1:9:3]

    drafting = ["--draft", f"lookup,{tiny_llama}", "--draft-tokens", 6, "--max-batch-tokens", 37]
    mixed, stats = generate(requests, *modules(**adapters), *drafting, "--threads", 3)
    assert mixed == plain
    assert 0 < stats["accepted_tokens"] < stats["drafted_tokens"]

    ahead = ["--draft", "none", "--steps-per-schedule", 4, "--threads", 2]
    isa = ["--isa", "avx2"] if torch.backends.cpu.get_cpu_capability().startswith("AVX") else []
    assert generate(requests, *modules(**adapters), *ahead, *isa)[0] == plain


def test_python_loads_an_adapter_on_first_use(tiny_llama, adapters):
    params = SamplingParams(max_tokens=0, prompt_logprobs=0)
    first, second = LoRARequest("a"), LoRARequest("b", 2, adapters["b"])
    options = {"weights": "f32", "kv_type": "f32", "threads": 1, "enable_lora": True}
    with LLM(tiny_llama, lora_modules=[f"a={adapters['a']}"], **options) as llm:
        results = llm.generate([PROMPT] * 2, params, lora_request=[first, second], use_tqdm=False)
        for result, adapter in zip(results, adapters.values(), strict=True):
            scored = zip(result.prompt_logprobs[1:], PROMPT[1:], strict=True)
            actual = torch.tensor([position[token].logprob for position, token in scored])
            assert (actual - adapted_logprobs(tiny_llama, adapter, PROMPT)).abs().max() < 2e-3

        greedy, chat = SamplingParams(temperature=0), [{"role": "user", "content": "Hello"}]
        plain, adapted = (
            llm.chat(chat, greedy, lora_request=lora, use_tqdm=False)[0].outputs[0].token_ids
            for lora in (None, second)
        )
        assert plain != adapted
        pieces = llm.stream(chat, greedy, lora_request=second)
        assert [token for piece in pieces for token in piece.token_ids] == adapted

        for lora, kind, message in [
            (LoRARequest("c"), ValueError, "no adapter is loaded as .c."),
            (LoRARequest("a", 1, adapters["b"]), ValueError, "already loaded from"),
            (LoRARequest("c", 3, tiny_llama), ValueError, "adapter_config.json"),
            ([first, None], ValueError, "2 entries, for 1 prompts"),
            ("a", TypeError, "must be a LoRARequest"),
        ]:
            with pytest.raises(kind, match=message):
                llm.generate("Hi", lora_request=lora)

    with LLMEngine(tiny_llama, **options) as engine:
        engine.add_request("only", chat, greedy, lora_request=second)
        while engine.has_unfinished_requests():
            outputs = engine.step()
        assert outputs[0].outputs[0].token_ids == adapted


def test_the_server_picks_an_adapter_by_model(paceline, tiny_llama, adapters):
    requests = [SAMPLING | {"prompt": "The fox", "model": name} for name in ("a", "b")]
    lines, _ = run_batch(paceline, tiny_llama, requests, *modules(**adapters))
    with ServerProcess(paceline, tiny_llama, *modules(**adapters), "--threads", 1) as server:
        for request, line in zip(requests, lines, strict=True):
            answer = server.json(COMPLETIONS, request)
            assert (answer["model"], answer["choices"]) == (request["model"], line["choices"])
        base = str(tiny_llama)
        plain = server.json(COMPLETIONS, requests[0] | {"model": base})
        assert plain["choices"] != lines[0]["choices"]

        listed = [
            (model.id, getattr(model, "parent", None)) for model in client_of(server).models.list()
        ]
        assert listed == [(base, None), ("a", base), ("b", base)]
        assert server.json("/v1/models/b")["id"] == "b"
        refused = server.json(COMPLETIONS, requests[0] | {"model": "c"}, status=404)
        assert "'a', 'b'" in refused["error"]["message"]
    done = run(paceline, "serve", tiny_llama, "--served-model-name", "a", *modules(**adapters))
    assert "both have the name" in done.stderr


def test_generate_and_chat_apply_their_one_adapter(paceline, tiny_llama, adapters):
    request = {"model": "a", "temperature": 0, "max_tokens": 8}
    prompts = [{"prompt": "Hi"}, {"messages": [{"role": "user", "content": "Hi"}]}]
    one = [*modules(a=adapters["a"]), "--threads", 1]
    (raw, chat), _ = run_batch(paceline, tiny_llama, [request | p for p in prompts], *one)
    flags = [*one, "--temperature", 0, "--max-tokens", 8, "--enable-lora"]
    done = run(paceline, "generate", tiny_llama, "Hi", "--raw", *flags)
    assert done.stdout == raw["choices"][0]["text"] + "\n"
    done = run(paceline, "chat", tiny_llama, *flags, stdin="Hi\n")
    assert done.stdout == chat["choices"][0]["message"]["content"] + "\n"
    assert "applies one adapter" in run(paceline, "chat", tiny_llama, *modules(**adapters)).stderr


def test_a_batch_refuses_an_unknown_model_and_a_changed_adapter(
    paceline, tiny_llama, adapters, tmp_path
):
    adapter = shutil.copytree(adapters["a"], tmp_path / "adapter")
    requests = [SAMPLING | {"prompt": "Hi", "model": name} for name in (str(tiny_llama), "z", "a")]
    (tmp_path / "in").write_bytes(to_jsonl(requests))
    command = ["batch", tiny_llama, "-i", tmp_path / "in", "-o", tmp_path / "out"]
    run(paceline, *command, *modules(a=adapter))
    base, unknown, adapted = from_jsonl((tmp_path / "out").read_bytes())
    assert (base["model"], adapted["model"]) == (str(tiny_llama), "a")
    assert "does not exist" in unknown["error"]["message"]

    edit_json(adapter / "adapter_config.json", lora_alpha=1)
    done = run(paceline, *command, *modules(a=adapter), "--resume")
    assert "cannot resume" in done.stderr
    assert "--lora-modules a" in done.stderr


def test_a_table_job_applies_its_one_adapter(paceline, tiny_llama, adapters):
    def label(*flags):
        question = ["--prompt", "Is {text} good?", "--choices", "x,y", "--threads", 1]
        return run(paceline, "batch", tiny_llama, "-i", "-", *question, *flags, stdin="text\nfox\n")

    plain, adapted = label(), label(*modules(a=adapters["a"]))
    assert (plain.returncode, adapted.returncode) == (0, 0)
    assert plain.stdout != adapted.stdout
    assert "applies one adapter" in label(*modules(**adapters)).stderr


def test_an_adapter_comes_from_the_hub(paceline, tiny_llama, adapters, tmp_path, monkeypatch):
    expected = adapted_logprobs(tiny_llama, adapters["b"], PROMPT)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    with closing(MockHub(adapters["b"])) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url())
        assert errors(paceline, tiny_llama, MODEL, expected, *F32).max() < 2e-3
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        assert errors(paceline, tiny_llama, MODEL, expected, *F32).max() < 2e-3


def refusal(paceline, model, *flags):
    done = run(paceline, "batch", model, "-i", "-", *flags, stdin='{"prompt": "Hi"}')
    assert done.returncode in (1, 2), done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("peft_type", "IA3"),
        ("use_dora", True),
        ("bias", "all"),
        ("modules_to_save", ["lm_head"]),
        ("init_lora_weights", "pissa"),
        ("alora_invocation_tokens", [5]),
        ("target_parameters", ["mlp.experts.down_proj"]),
        ("layer_replication", [[0, 2], [1, 2]]),
        ("lora_alpha", "much"),
        ("r", 6),
    ],
)
def test_a_variant_is_refused_by_name(paceline, tiny_llama, adapters, tmp_path, key, value):
    adapter = shutil.copytree(adapters["a"], tmp_path / "adapter")
    edit_json(adapter / "adapter_config.json", **{key: value})
    assert f"adapter_config.json: {key} " in refusal(paceline, tiny_llama, *modules(a=adapter))


def pair(module, outputs=72, inputs=72, value=1.0):
    stem = f"base_model.model.{module}"
    return {
        f"{stem}.lora_A.weight": torch.full((5, inputs), value),
        f"{stem}.lora_B.weight": torch.ones(outputs, 5),
    }


QUERIES = "model.layers.0.self_attn.q_proj"


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        (pair("lm_head", 301), "adapts lm_head.weight"),
        (pair("model.layers.2.mlp.up_proj", 150), "adapts model.layers.2.mlp.up_proj"),
        (pair(QUERIES), "as [72, 72], but here that is [96, 72]"),
        (pair(QUERIES, 96, value=float("nan")), "NaN"),
        (dict([pair(QUERIES, 96).popitem()]), "q_proj.lora_A.weight"),
        ({"base_model.model.model.embed_tokens.lora_embedding_A": torch.ones(5, 301)}, "embed_"),
        (pair("model.visual.blocks.0.attn.qkv"), "adapts no layer"),
    ],
)
def test_a_tensor_that_cannot_be_applied_is_refused(
    paceline, tiny_llama, adapters, tmp_path, tensors, message
):
    shutil.copy(adapters["a"] / "adapter_config.json", tmp_path)
    save_file(tensors, tmp_path / WEIGHTS)
    assert message in refusal(paceline, tiny_llama, *modules(a=tmp_path))


def test_a_bad_flag_is_refused(paceline, tiny_llama, adapters):
    for flags, message in [
        (["--lora-modules", adapters["a"]], "must be NAME=PATH"),
        (["--lora-modules", f"={adapters['a']}"], "name must be"),
        (modules(a=adapters["a"]) * 2, "twice"),
        (modules(a=adapters["a"] / WEIGHTS), "neither a folder"),
    ]:
        assert message in refusal(paceline, tiny_llama, *flags)
    assert "--lora-modules" in refusal(paceline, adapters["a"])
