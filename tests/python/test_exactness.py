"""The same request gives the same bits, whatever else runs and however it is run."""

import random

import pytest

from commands import run, run_batch
from tiny_models import make_tiny_llama


def make_requests(count, new_tokens):
    """Greedy and sampled, with prompts that repeat themselves so that lookup has guesses."""
    dice = random.Random(1)
    samplings = [{"temperature": 0}, {"temperature": 0.8}, {"temperature": 1, "top_k": 3}]
    requests = []
    for index in range(count):
        phrase = [dice.randrange(3, 300) for _ in range(dice.randrange(1, 20))]
        fields = {"max_tokens": new_tokens, "seed": index, "ignore_eos": True, "logprobs": 2}
        prompt = phrase * dice.choice([1, 2, 13])
        requests.append(
            {"prompt": prompt, "return_token_ids": True, **fields, **samplings[index % 3]}
        )
    return requests


def outputs(paceline, model, requests, *flags):
    lines, stats = run_batch(paceline, model, requests, *flags)
    choices = [line["choices"][0] for line in lines]
    return [(choice["token_ids"], choice["logprobs"]) for choice in choices], stats


ALONE = ["--max-seqs", "1", "--threads", "1", "--draft", "none", "--no-prefix-cache"]
REQUESTS = make_requests(12, 70)


@pytest.fixture(scope="module", params=["q8", "q4", "f32"])
def precision(request):
    return ["--weights", request.param]


@pytest.fixture(scope="module")
def alone(paceline, tiny_llama, precision):
    return outputs(paceline, tiny_llama, REQUESTS, *precision, *ALONE)[0]


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--threads 5",
        "--max-seqs 3",
        "--max-batch-tokens 1",
        "--max-batch-tokens 5",
        "--max-batch-tokens 37 --draft-tokens 4",
        "--draft none",
        "--draft-tokens 1",
        "--draft-tokens 40 --kv-tokens 400",
    ],
)
def test_bits_ignore_how_the_batch_is_run(paceline, tiny_llama, precision, alone, flags):
    found, stats = outputs(paceline, tiny_llama, REQUESTS, *precision, *flags.split())
    assert found == alone
    if "--draft-tokens" in flags:
        assert 0 < stats["accepted_tokens"] < stats["drafted_tokens"]


@pytest.mark.parametrize("nodes", [1, 3, 8])
def test_a_model_that_drafts_for_itself_is_mostly_right(
    paceline, tiny_llama, precision, alone, nodes
):
    # Under q4 and f32 the drafter still runs at q8, so it is not always right.
    flags = [*precision, "--draft", tiny_llama, "--draft-tokens", nodes]
    found, stats = outputs(paceline, tiny_llama, REQUESTS, *flags)
    assert found == alone
    assert stats["accepted_tokens"] > 0.3 * stats["generated_tokens"]


def test_a_wrong_drafter_with_a_short_context_changes_nothing(
    paceline, tiny_llama, precision, alone, tmp_path
):
    drafter = make_tiny_llama(tmp_path, seed=5, max_position_embeddings=48)
    flags = [*precision, "--draft", f"lookup,{drafter}", "--draft-tokens", 5]
    found, stats = outputs(paceline, tiny_llama, REQUESTS, *flags)
    assert found == alone
    assert stats["drafted_tokens"] > 0


@pytest.mark.may_skip
@pytest.mark.parametrize(
    "isa", ["amx", "avx512", "avxvnni", "avx512bw", "avx2", "i8mm", "neon", "reference"]
)
def test_bits_ignore_the_instruction_set(paceline, tiny_llama, precision, alone, isa):
    if run(paceline, "generate", tiny_llama, "a", "--max-tokens", 1, "--isa", isa).returncode == 2:
        pytest.skip(f"this processor has no {isa}")
    assert outputs(paceline, tiny_llama, REQUESTS[:4], *precision, "--isa", isa)[0] == alone[:4]


def test_a_published_model_keeps_its_bits_at_the_defaults(paceline, smollm_135m):
    fields = {"max_tokens": 12, "seed": 3, "logprobs": 1, "return_token_ids": True}
    requests = [
        {"prompt": "one two three, one two three, one", "temperature": 0, **fields},
        {"prompt": "The capital of France is", "temperature": 0.9, **fields},
    ]
    expected = outputs(paceline, smollm_135m, requests, *ALONE)[0]
    drafting = ["--draft", f"lookup,{smollm_135m}", "--draft-tokens", 6]
    for flags in ([], drafting, ["--isa", "reference", "--draft", "none"]):
        assert outputs(paceline, smollm_135m, requests, *flags)[0] == expected


def test_a_prediction_changes_only_the_guesses(paceline, smollm_135m):
    request = {"prompt": "Three facts about owls:", "max_tokens": 40, "temperature": 0}
    (plain,) = run_batch(paceline, smollm_135m, [request], "--draft", "none").lines
    parts = [{"type": "text", "text": plain["choices"][0]["text"]}]
    predictions = [
        {"type": "content", "content": c} for c in (parts, "Cats purr.", "x" * 2**20 + "x")
    ]
    requests = [
        request | {"prediction": p, "cache_salt": str(i)} for i, p in enumerate(predictions)
    ]
    requests.append(request | {"prediction": {"type": "audio"}})
    lines = run_batch(paceline, smollm_135m, requests, "--draft-tokens", 16, status=1).lines
    right, wrong, too_long, unknown = lines
    assert right["choices"] == wrong["choices"] == plain["choices"]
    accepted = [
        line["usage"]["completion_tokens_details"]["accepted_prediction_tokens"]
        for line in (right, wrong)
    ]
    assert accepted[0] > 30 > accepted[1]
    assert "prediction may have at most 1048576 bytes" in too_long["error"]["message"]
    assert "prediction.type must be 'content'" in unknown["error"]["message"]
