"""Qwen's recurrent families. test_families.py holds their plain runs to transformers."""

import copy
import itertools
import json
import random
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForImageTextToText

from commands import run, run_batch
from gguf_files import Type, from_folder, quantised_to
from hybrids import HYBRIDS, RECURRENT, add_mtp, make_mtp, merge_tensors, mtp_states, save_mtp
from oracle import load_oracle, oracle_logprobs
from test_gguf import EXACT, PROMPT, logprobs, refusal
from tiny_heads import make_redrafter
from tiny_models import (
    TINY_LLAMA,
    edit_json,
    make_tiny_model,
    make_tokenizer,
    randomise,
    tiny_config,
)

ALONE = ["--draft", "none", "--max-seqs", "1", "--no-prefix-cache", "--threads", "1"]


def save_hybrid(folder, name, **changes):
    model_type, settings = HYBRIDS[name]
    config = tiny_config(model_type, **{"max_position_embeddings": 8192} | settings | changes)
    return make_tiny_model(folder, config)


@pytest.fixture(scope="module")
def hybrids(tmp_path_factory):
    """By name, a model's folder, and it and its prediction layer in transformers."""
    folders = {name: save_hybrid(tmp_path_factory.mktemp(name), name) for name in HYBRIDS}
    return {name: (folder, *add_mtp(folder)) for name, folder in folders.items()}


@pytest.fixture(scope="module")
def dense(hybrids):
    return hybrids["qwen3.5"][0]


@pytest.mark.parametrize("name", HYBRIDS)
def test_gguf_in_both_layouts(paceline, hybrids, tmp_path, name):
    folder = hybrids[name][0]
    expected = oracle_logprobs(folder, PROMPT).numpy()
    for model in (from_folder(folder), merge_tensors(from_folder(folder))):
        found = logprobs(paceline, model.write(tmp_path / "model.gguf"), *EXACT)
        assert found == pytest.approx(expected, abs=2e-3)


def test_a_gguf_in_blocks_runs_as_its_decoded_values(paceline, tmp_path):
    sizes = {"hidden_size": 96, "intermediate_size": 160, "head_dim": 32}
    sizes |= {"linear_key_head_dim": 32, "linear_value_head_dim": 32}
    folder = save_hybrid(tmp_path / "model", "qwen3-next", **sizes, moe_intermediate_size=32)
    path = from_folder(folder, quantised_to(Type.Q8_0)).write(tmp_path / "model.gguf")
    decoded = logprobs(paceline, path, *EXACT)
    # Rounding the inputs to bytes should cost about as much as it did to round the weights.
    of_weights = np.abs(decoded - oracle_logprobs(folder, PROMPT).numpy()).mean()
    assert (
        0 < np.abs(logprobs(paceline, path, "--kv-type", "f32") - decoded).mean() < 2 * of_weights
    )


def test_the_layout_that_qwen_publishes(paceline, tmp_path):
    """A vision tower, text tensors under language_model, and an EOS that no chat ends with."""
    vision = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1}
    text = copy.deepcopy(TINY_LLAMA | RECURRENT | {"eos_token_id": 0})
    config = AutoConfig.for_model("qwen3_5", text_config=text, vision_config=vision)
    model = AutoModelForImageTextToText.from_config(config).requires_grad_(False)
    randomise(model, config.text_config, seed=0)
    model.save_pretrained(tmp_path)
    make_tokenizer().save_pretrained(tmp_path)
    (tmp_path / "generation_config.json").unlink()
    names = load_file(tmp_path / "model.safetensors").keys()
    assert {name.split(".")[1] for name in names} == {"visual", "language_model", "weight"}

    tokens = PROMPT[:200]
    expected = model(torch.tensor([tokens])).logits[0, :-1].log_softmax(-1)[range(199), tokens[1:]]
    assert logprobs(paceline, tmp_path, *EXACT, prompt=tokens) == pytest.approx(expected, abs=2e-3)
    requests = [{"prompt": [5], "logit_bias": {eos: 100}, "max_tokens": 3} for eos in "02"]
    lines, _ = run_batch(paceline, tmp_path, requests)
    assert [line["usage"]["completion_tokens"] for line in lines] == [1, 1]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("attn_output_gate", False),
        ("output_gate_type", "sigmoid"),
        ("hidden_act", "gelu_new"),
        ("linear_num_value_heads", 5),
        ("linear_conv_kernel_dim", 9),
        ("layer_types", ["linear_attention", "sparse_attention"] * 2),
    ],
)
def test_a_config_that_would_run_wrongly_is_refused_without_weights(
    paceline, dense, tmp_path, key, value
):
    shutil.copy(dense / "config.json", tmp_path)
    edit_json(tmp_path / "config.json", **{key: value})
    assert key in refusal(paceline, tmp_path)


def mixed_requests():
    sampling = {"max_tokens": 50, "temperature": 0.3, "seed": 1, "logprobs": 1, "ignore_eos": True}
    requests = [sampling | {"prompt": PROMPT[:200] + PROMPT[-20 * i :]} for i in range(1, 6)]
    requests[1]["n"] = 3
    requests[2] = {"prompt": requests[2]["prompt"], "max_tokens": 20, "num_beams": 2}
    return requests


def generate(paceline, model, *flags, requests=None):
    lines, stats = run_batch(paceline, model, requests or mixed_requests(), *flags)
    cached = [line["usage"]["prompt_tokens_details"]["cached_tokens"] for line in lines]
    return [line["choices"] for line in lines], stats | {"cached_tokens": sum(cached)}


@pytest.mark.parametrize("name", ["qwen3.5", "qwen3.5-moe"])
def test_everything_at_once_changes_no_bit(paceline, hybrids, tmp_path, name):
    folder = hybrids[name][0]
    make_redrafter().save(tmp_path)
    plain, _ = generate(paceline, folder, *ALONE)
    trees = ["--draft", f"lookup,mtp,{tmp_path},{folder}", "--draft-tokens", "12"]
    for flags, happened in [
        (
            [*trees, "--threads", "3", "--max-batch-tokens", "77"],
            ["accepted_tokens", "cached_tokens"],
        ),
        ([*trees, "--threads", "1", "--kv-tokens", "1600"], ["preemptions"]),
        (["--draft", "none", "--threads", "1", "--steps-per-schedule", "8"], ["cached_tokens"]),
    ]:
        mixed, stats = generate(paceline, folder, *flags)
        assert mixed == plain
        assert all(stats[count] > 0 for count in happened), (flags, stats)


def test_a_hybrid_that_drafts_for_itself_is_nearly_always_right(paceline, dense):
    request = {"prompt": PROMPT[:70], "max_tokens": 100, "temperature": 0, "ignore_eos": True}
    flags = ["--draft", dense, "--draft-tokens", "12", "--threads", "1"]
    assert generate(paceline, dense, *flags, requests=[request] * 2)[1]["steps"] < 50


# As Qwen's does, it opens the reasoning in the prompt, and drops that from earlier replies.
DROPS_REASONING = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content.split('</think>')[-1] }}"
    "<|im_end|>\n{% endfor %}<|im_start|>assistant\n<think>\n"
)


def words(count, seed):
    return " ".join(random.Random(seed).choices(["fox", "dog", "engine", "tokens"], k=count))


def computed_tokens(paceline, dense, tmp_path, chats, *flags):
    """For each chat, the tokens of its prompt, and how many of those were not cached."""
    (tmp_path / "template").write_text(DROPS_REASONING)
    requests = [{"messages": chat, "max_tokens": 40, "ignore_eos": True} for chat in chats]
    flags = ["--chat-template", tmp_path / "template", "--threads", "1", *flags]
    usages = [line["usage"] for line in run_batch(paceline, dense, requests, *flags).lines]
    prompts = [usage["prompt_tokens"] for usage in usages]
    cached = [usage["prompt_tokens_details"]["cached_tokens"] for usage in usages]
    return prompts, np.subtract(prompts, cached)


SYSTEM = {"role": "system", "content": words(1500, 0)}


def test_each_turn_of_a_tool_loop_computes_little_more_than_is_new(paceline, dense, tmp_path):
    chat, chats = [SYSTEM, {"role": "user", "content": "Go."}], []
    for turn in range(10):
        chats.append(chat)
        reply = {"role": "assistant", "content": f"{words(50, turn)}</think>{words(9, turn)}"}
        chat = [*chat, reply, {"role": "user", "content": words(30, -turn)}]
    prompts, computed = computed_tokens(paceline, dense, tmp_path, chats, "--max-seqs", "1")
    assert prompts[0] > 4000
    assert all(computed[1:] <= np.diff(prompts) + 64)


@pytest.mark.parametrize("at_once", ["1", "16"])
def test_sixteen_chats_compute_their_system_prompt_once(paceline, dense, tmp_path, at_once):
    chats = [[SYSTEM, {"role": "user", "content": f"{i} {words(40, i)}"}] for i in range(16)]
    prompts, computed = computed_tokens(paceline, dense, tmp_path, chats, "--max-seqs", at_once)
    assert computed[0] == prompts[0] > 4000
    assert computed[1:].max() < 256


def check_mtp_logits(build_dir, path, model, mtp, draft="mtp"):
    # Longer than one pass of a drafter, so that it has to catch up.
    tokens = PROMPT[:540]
    done = run(build_dir / "tests/head_driver", path, draft, *tokens)
    assert done.returncode == 0, done.stderr
    nodes = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(nodes) == 2 * 2 * (1 + 2 + 4)
    # The engine keeps these in bf16.
    true_states = model.model(torch.tensor([tokens])).last_hidden_state.bfloat16().float()
    for length, path_of_guesses, ranked in nodes[::3]:
        text, states = tokens[1:length] + path_of_guesses, true_states[:, : length - 1]
        while states.shape[1] <= len(text):
            last = mtp_states(mtp, states, torch.tensor([text[: states.shape[1]]]))[:, -1:]
            states = torch.cat([states, last], dim=1)
        wanted = model.lm_head(last[0, 0]).log_softmax(-1)
        assert dict(ranked) == pytest.approx({t: wanted[t].item() for t, _ in ranked}, abs=0.02)
        assert ranked[0][1] == pytest.approx(wanted.max().item(), abs=0.02)


@pytest.mark.parametrize("name", ["qwen3.5", "qwen3.5-moe"])
@torch.no_grad()
def test_mtp_gives_the_logits_of_transformers(build_dir, hybrids, tmp_path, name):
    folder, model, mtp = hybrids[name]
    check_mtp_logits(build_dir, folder, model, mtp)
    # Newer files list the recurrent layers, and the list goes on to the spare one.
    listed = from_folder(folder)
    flags = [kind == "linear_attention" for kind in model.config.layer_types]
    listed.keys[f"{listed.architecture}.attention.recurrent_layers"] = [*flags, False]
    listed.keys[f"{listed.architecture}.full_attention_interval"] = None
    check_mtp_logits(build_dir, listed.write(tmp_path / "model.gguf"), model, mtp)


@torch.no_grad()
def test_mtp_from_a_file_of_its_own(paceline, build_dir, hybrids, tmp_path):
    folder, model, mtp = hybrids["qwen3.5"]
    without, alone = from_folder(folder), from_folder(folder)
    without.tensors = {n: t for n, t in without.tensors.items() if not n.startswith("blk.4.")}
    alone.tensors = {
        n: t for n, t in alone.tensors.items() if n not in without.tensors or "blk" not in n
    }
    path = without.write(tmp_path / "model.gguf")
    check_mtp_logits(build_dir, path, model, mtp, alone.write(tmp_path / "mtp-model.gguf"))
    assert "has no layer that predicts" in refusal(paceline, path, "--draft", "mtp")


def test_mtp_is_on_by_default_only_where_there_is_one(paceline, dense, tiny_llama):
    def drafting(model, *flags):
        done = run(paceline, "generate", model, "hi", "--max-tokens", "1", "--threads", "1", *flags)
        return done.stderr.split("drafting: ")[1].splitlines()[0]

    assert drafting(dense) == "lookup, mtp"
    assert drafting(dense, "--draft", "lookup") == drafting(tiny_llama) == "lookup"


def test_a_trained_mtp_layer_is_accepted_even_with_tokens_outside_the_commonest(paceline, tmp_path):
    """The text is one cycle through some tokens, whose ids are spread over a large vocabulary."""
    count, vocabulary = 48, 40000
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
    sizes |= {"full_attention_interval": 2, "tie_word_embeddings": True, "vocab_size": count}
    folder = save_hybrid(tmp_path, "qwen3.5", **sizes)
    model = load_oracle(folder).requires_grad_(True)
    mtp = make_mtp(model)
    optimiser = torch.optim.Adam([*model.parameters(), *mtp.layers.parameters()], lr=0.01)
    for step in range(60):
        text = (torch.arange(12) + 7 * torch.arange(4 * step, 4 * step + 4)[:, None]) % count
        first = model.model(text[:, :-3]).last_hidden_state
        second = mtp_states(mtp, first, text[:, 1:-2])
        third = mtp_states(mtp, second, text[:, 2:-1])
        loss = sum(
            torch.nn.functional.cross_entropy(model.lm_head(states).mT, text[:, i : i + 9])
            for i, states in enumerate((first, second, third), start=1)
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    model.save_pretrained(folder)
    save_mtp(mtp, folder)

    # The last ids share the prompt's run, which is all that brings them onto the shortlist.
    ids = [*range(100, 100 + count - 8), *range(vocabulary - 8, vocabulary)]
    tensors = load_file(folder / "model.safetensors")
    table = torch.zeros(vocabulary, sizes["hidden_size"])
    table[ids] = tensors["model.embed_tokens.weight"]
    save_file(tensors | {"model.embed_tokens.weight": table}, folder / "model.safetensors")
    edit_json(folder / "config.json", vocab_size=vocabulary)

    request = {"prompt": ids[-2:], "max_tokens": 96, "temperature": 0, "ignore_eos": True}
    request["return_token_ids"] = True
    flags = ["--draft", "mtp", "--draft-tokens", "4", "--threads", "1"]
    ((choice,),), stats = generate(paceline, folder, *flags, requests=[request])
    assert choice["token_ids"] == list(itertools.islice(itertools.cycle(ids), 96))
    print(f"{96 / stats['steps']:.2f} tokens a step")
    assert 96 / stats["steps"] > 3
