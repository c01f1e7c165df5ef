"""Holds every way of decoding to transformers, on a tiny model in f32."""

import json
import shutil
from collections import Counter

import pytest
import torch
import transformers as hf

from beam_cases import (
    BEAM_SHAPES,
    EOS,
    RECORDED_GROUPS,
    beam_requests,
    beams_of,
    generate,
    prompt_of,
    weights_digest,
)
from commands import from_jsonl, run, run_batch
from oracle import load_oracle
from tiny_models import make_tiny_llama, make_tokenizer

F32 = ("--weights", "f32", "--kv-type", "f32", "--threads", "1")
TOLERANCE = 2e-3


@pytest.fixture(scope="module")
def oracle(tiny_llama):
    return load_oracle(tiny_llama)


@pytest.fixture(scope="module")
def answer(paceline, tiny_llama):
    def run_requests(requests, *flags):
        requests = [{"return_token_ids": True, **request} for request in requests]
        return run_batch(paceline, tiny_llama, requests, *F32, *flags)

    return run_requests


@pytest.fixture(scope="module")
def recorded(tiny_llama):
    """By case, the answers of transformers 4.55. Later releases have no groups of beams."""
    source, *answers = from_jsonl(RECORDED_GROUPS.read_bytes())
    assert source["weights"] == weights_digest(tiny_llama), "see record_group_beams.py"
    return lambda case: [answer for answer in answers if answer["case"] == case]


def assert_same_beams(lines, wanted):
    for line, beams in zip(lines, wanted, strict=True):
        choices = line["choices"]
        assert [choice["token_ids"] for choice in choices] == beams["tokens"], beams["request"]
        scores = [choice["score"] for choice in choices]
        assert scores == pytest.approx(beams["scores"], abs=TOLERANCE)


@pytest.mark.parametrize("name", BEAM_SHAPES)
def test_beams_equal_transformers(oracle, recorded, answer, name):
    if "num_beam_groups" in BEAM_SHAPES[name]:
        wanted = recorded(name)
    else:
        wanted = [beams_of(oracle, request) for request in beam_requests(BEAM_SHAPES[name])]
    lines, _ = answer([beams["request"] for beams in wanted])
    assert_same_beams(lines, wanted)
    endings = {choice["finish_detail"] for line in lines for choice in line["choices"]}
    assert endings == {"eos", "max_tokens"}


def test_a_finished_groups_padding_repels_later_groups(recorded, paceline, tiny_llama, tmp_path):
    model = shutil.copytree(tiny_llama, tmp_path / "padded")
    (model / "generation_config.json").write_text(json.dumps({"pad_token_id": 7}))
    wanted, otherwise = recorded("padded with 7"), recorded(f"padded with {EOS}")
    requests = [beams["request"] | {"return_token_ids": True} for beams in wanted]
    assert_same_beams(run_batch(paceline, model, requests, *F32).lines, wanted)
    assert [beams["tokens"] for beams in wanted] != [beams["tokens"] for beams in otherwise]


def test_beam_logprobs_are_the_models_own(oracle, answer):
    prompt = prompt_of(30, 1)
    shape = BEAM_SHAPES["penalised groups"]
    (line,), _ = answer([{**shape, "prompt": prompt, "n": 6, "max_tokens": 9, "logprobs": 3}])
    for choice in line["choices"]:
        check_logprobs(oracle, prompt + choice["token_ids"], len(prompt), choice["logprobs"], 3)


def check_logprobs(oracle, tokens, first, reported, top):
    """`reported` ends with the entries of tokens[first:]."""
    rows = oracle(torch.tensor([tokens])).logits[0, first - 1 : -1].log_softmax(-1)
    chosen = rows.gather(1, torch.tensor(tokens[first:])[:, None])[:, 0].tolist()
    assert reported["token_logprobs"][-len(rows) :] == pytest.approx(chosen, abs=TOLERANCE)
    for row, listed in zip(rows, reported["top_logprobs"][-len(rows) :], strict=True):
        best = sorted(listed.values(), reverse=True)[:top]
        assert best == pytest.approx(row.topk(top).values.tolist(), abs=TOLERANCE)


@pytest.mark.parametrize("max_tokens", [0, 5])
def test_echo_scores_the_prompt(oracle, answer, max_tokens):
    prompt = prompt_of(100, 2)
    request = {"prompt": prompt, "echo": True, "logprobs": 2, "max_tokens": max_tokens, "seed": 1}
    # The first request fills the prefix cache, which the second must not read.
    warm_up = {"prompt": prompt, "max_tokens": 1}
    (_, line), _ = answer([warm_up, request], "--max-seqs", "1", "--max-batch-tokens", "17")
    choice = line["choices"][0]
    assert len(choice["logprobs"]["tokens"]) == 100 + max_tokens
    assert choice["logprobs"]["token_logprobs"][0] is None
    check_logprobs(oracle, prompt + choice["token_ids"], 1, choice["logprobs"], 2)


def test_greedy_edits_equal_the_logits_processors(oracle, answer):
    # A bias towards a few tokens makes the model repeat itself, so that each penalty has work.
    base = {"prompt": [7, 8, 9, 7, 8], "temperature": 0, "max_tokens": 40}
    base["logit_bias"] = {"7": 3.0, "8": 2.5, "9": 2.5}
    ending = {**base["logit_bias"], str(EOS): 30.0}
    edits = [
        {},
        {"logit_bias": {"7": -100.0, "11": 3.0}},
        {"repetition_penalty": 1.6},
        {"repetition_penalty": 0.7},
        {"no_repeat_ngram_size": 1},
        {"no_repeat_ngram_size": 3},
        {"logit_bias": ending, "min_tokens": 7},
    ]
    requests = [base | edit for edit in edits]
    outputs = [line["choices"][0]["token_ids"] for line in answer(requests).lines]
    assert outputs == [generate(oracle, request)[0][0] for request in requests]
    assert outputs[0] not in outputs[1:]


def test_presence_and_frequency_penalties_follow_openais_formula(oracle, answer):
    prompt, bias = [7, 8, 9], {7: 4.0, 8: 4.0}
    cases = [(0.0, 0.0), (2.0, 0.0), (0.0, 0.6), (-1.5, 1.0)]
    requests = [
        {"prompt": prompt, "temperature": 0, "max_tokens": 30, "ignore_eos": True}
        | {"logit_bias": bias, "presence_penalty": presence, "frequency_penalty": frequency}
        for presence, frequency in cases
    ]
    outputs = [line["choices"][0]["token_ids"] for line in answer(requests).lines]
    assert len(set(map(tuple, outputs))) == len(cases)
    for (presence, frequency), output in zip(cases, outputs, strict=True):
        rows = oracle(torch.tensor([prompt + output])).logits[0, len(prompt) - 1 : -1]
        rows[:, list(bias)] += torch.tensor(list(bias.values()))
        for position, row in enumerate(rows):
            counts = torch.tensor(output[:position], dtype=torch.long).bincount(minlength=len(row))
            assert (row - counts * frequency - (counts > 0) * presence).argmax() == output[position]


FILTERS = {
    "temperature": {"temperature": 0.6},
    "top_k": {"top_k": 7},
    "top_p": {"temperature": 0.8, "top_p": 0.5},
    "min_p": {"temperature": 1.5, "min_p": 0.3},
    "all": {"temperature": 1.2, "top_k": 40, "top_p": 0.8, "min_p": 0.15},
}
WARPERS = {
    "temperature": hf.TemperatureLogitsWarper,
    "top_k": hf.TopKLogitsWarper,
    "top_p": hf.TopPLogitsWarper,
    "min_p": hf.MinPLogitsWarper,
}


@pytest.mark.parametrize("fields", FILTERS.values(), ids=FILTERS)
def test_sampled_frequencies_fit_the_filtered_softmax(oracle, answer, fields):
    prompt = prompt_of(12, 3)
    logits = oracle(torch.tensor([prompt])).logits[:, -1]
    for name, value in fields.items():
        logits = WARPERS[name](value)(None, logits)
    requests = [
        {**fields, "prompt": prompt, "max_tokens": 1, "n": 128, "seed": seed} for seed in range(100)
    ]
    lines, _ = answer(requests)
    drawn = Counter(choice["token_ids"][0] for line in lines for choice in line["choices"])

    expected = logits[0].double().softmax(-1) * drawn.total()
    observed = torch.tensor([drawn[token] for token in range(len(expected))])
    assert observed[expected == 0].sum() == 0
    common = expected >= 5
    cells = [(observed[token], expected[token]) for token in common.nonzero()[:, 0]]
    if expected[~common].sum() > 0:
        cells.append((observed[~common].sum(), expected[~common].sum()))
    chi_square = sum((seen - wanted) ** 2 / wanted for seen, wanted in cells)
    freedom = torch.tensor(len(cells) - 1, dtype=torch.double)
    assert torch.special.gammaincc(freedom / 2, chi_square / 2) > 1e-3


def mixed_requests():
    kinds = [
        {"temperature": 0},
        {"temperature": 1.0, "top_k": 20},
        {"temperature": 0.7, "top_p": 0.9, "n": 3},
        {"temperature": 1.0, "frequency_penalty": 0.5},
        {"num_beams": 3, "n": 2},
        {"num_beams": 4, "num_beam_groups": 2, "diversity_penalty": 1.0, "max_tokens": 30},
    ]
    shared = prompt_of(70, 4)
    return [
        {"prompt": shared + prompt_of(seed + 1, seed), "seed": seed, "logprobs": 2}
        | {"max_tokens": 60, "ignore_eos": True, **kind}
        for seed, kind in enumerate(kinds * 2)
    ]


@pytest.fixture(scope="module")
def solo(answer):
    lines, _ = answer(mixed_requests(), "--max-seqs", "1", "--no-prefix-cache", "--draft", "none")
    return [line["choices"] for line in lines]


@pytest.mark.parametrize(
    ("flags", "preempts"),
    [
        ("", False),
        ("--no-prefix-cache", False),
        ("--kv-tokens 384", True),
        ("--kv-tokens 384 --no-prefix-cache --max-batch-tokens 7", True),
        ("--steps-per-schedule 8 --max-seqs 2 --draft none", False),
        ("--steps-per-schedule 5 --kv-tokens 384", True),
    ],
)
def test_bits_do_not_depend_on_memory_or_scheduling(answer, solo, flags, preempts):
    lines, stats = answer(mixed_requests(), *flags.split())
    assert [line["choices"] for line in lines] == solo
    assert (stats["preemptions"] > 0) == preempts
    cached = sum(line["usage"]["prompt_tokens_details"]["cached_tokens"] for line in lines)
    assert (cached == 0) == ("--no-prefix-cache" in flags)


@pytest.mark.parametrize("vocabulary", [280, 320])
def test_a_draft_model_may_differ_in_padding(answer, solo, tmp_path, vocabulary):
    draft = make_tiny_llama(tmp_path, vocab_size=vocabulary)
    make_tokenizer(min(vocabulary, 301)).save_pretrained(draft)
    lines, stats = answer(mixed_requests(), "--draft", draft, "--draft-tokens", "2")
    assert [line["choices"] for line in lines] == solo
    assert stats["drafted_tokens"] > 0


def test_a_draft_model_with_other_token_ids_is_refused(paceline, tiny_llama, tmp_path):
    draft = shutil.copytree(tiny_llama, tmp_path / "draft")
    tokenizer = json.loads((draft / "tokenizer.json").read_text())
    ids = tokenizer["model"]["vocab"]
    ids["a"], ids["b"] = ids["b"], ids["a"]
    (draft / "tokenizer.json").write_text(json.dumps(tokenizer))
    done = run(paceline, "generate", tiny_llama, "hi", "--draft", draft)
    assert done.returncode == 1
    assert f"vocabularies differ, first at token {ids['b']}" in done.stderr
