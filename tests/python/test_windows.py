"""A model whose layers have a sliding window frees what has slid out, and stays exact."""

import random

import pytest

from commands import run_batch
from tiny_models import make_tiny_model, tiny_config

TEXT = random.Random(1).choices(range(3, 300), k=3800)
SAMPLING = {"max_tokens": 200, "temperature": 0.9, "seed": 1, "logprobs": 1, "ignore_eos": True}
ALONE = ["--draft", "none", "--max-seqs", "1", "--no-prefix-cache"]


@pytest.fixture(scope="module")
def gemma(tmp_path_factory):
    """As in Gemma 3, five layers in six have a window."""
    settings = {"num_hidden_layers": 6, "sliding_window": 70, "max_position_embeddings": 4096}
    config = tiny_config("gemma3_text", **settings)
    return make_tiny_model(tmp_path_factory.mktemp("gemma"), config)


def choices(paceline, model, requests, *flags):
    lines, stats = run_batch(paceline, model, requests, "--threads", "1", *flags)
    cached = sum(line["usage"]["prompt_tokens_details"]["cached_tokens"] for line in lines)
    return [line["choices"] for line in lines], stats | {"cached_tokens": cached}


def test_a_quarter_of_the_memory_serves_the_whole_context(paceline, gemma):
    requests = [SAMPLING | {"prompt": TEXT}]
    roomy, _ = choices(paceline, gemma, requests, *ALONE)
    assert choices(paceline, gemma, requests, "--kv-tokens", "1024")[0] == roomy


def test_prefix_hits_forks_beams_and_preemption_change_no_bit(paceline, gemma):
    requests = [SAMPLING | {"prompt": TEXT[:300] + TEXT[-40 * i :]} for i in range(1, 6)]
    requests[1]["n"] = 3
    requests[2] = {"prompt": requests[2]["prompt"], "max_tokens": 40, "num_beams": 2}
    plain, _ = choices(paceline, gemma, requests, *ALONE)
    drafting = ["--draft", f"lookup,{gemma}", "--draft-tokens", "5"]
    for pool, happens in ((1024, "cached_tokens"), (288, "preemptions")):
        crowded, stats = choices(paceline, gemma, requests, "--kv-tokens", str(pool), *drafting)
        assert crowded == plain
        assert min(stats[happens], stats["accepted_tokens"]) > 0
