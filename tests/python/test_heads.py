"""EAGLE-3 and ReDrafter heads in the engine, against their PyTorch models."""

import json
import random

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from commands import run, run_batch
from tiny_heads import (
    SOME_TOKENS,
    TARGET_LAYERS,
    VOCABULARY,
    WIDTH,
    features_of,
    make_eagle3,
    make_redrafter,
    unrolled_logits,
)
from tiny_models import edit_json, make_tiny_llama

LAYERS_KEY = "eagle_aux_hidden_state_layer_ids"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("target")
    return make_tiny_llama(folder, num_hidden_layers=TARGET_LAYERS, max_position_embeddings=1024)


@pytest.fixture(scope="module")
def target(model):
    return AutoModelForCausalLM.from_pretrained(model).requires_grad_(False)


def as_pytorch_file(folder):
    tensors = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    torch.save(tensors, folder / "pytorch_model.bin")


@pytest.fixture
def check_logits(build_dir, model, target):
    def check(head, folder, ids=None, embedding=None):
        # Longer than one pass of a head, so that it has to catch up.
        tokens = random.Random(0).choices(range(3, VOCABULARY), k=540)
        done = run(build_dir / "tests/head_driver", model, folder, *tokens)
        assert done.returncode == 0, done.stderr
        nodes = [json.loads(line) for line in done.stdout.splitlines()]
        assert len(nodes) == 2 * 2 * (1 + 2 + 4)

        features = features_of(target, head, tokens)
        embedding = target.get_input_embeddings().weight if embedding is None else embedding
        ids = torch.arange(VOCABULARY) if ids is None else ids
        for length, path, ranked in nodes:
            with torch.no_grad():
                text = tokens[:length] + path
                logits = unrolled_logits(head, features, embedding, text, len(path) + 1)[-1, -1]
            logprobs = (logits if len(logits) == len(ids) else logits[ids]).log_softmax(-1)
            wanted = dict(zip(ids.tolist(), logprobs.tolist(), strict=True))
            # A feature may round to the other neighbour in bf16.
            assert dict(ranked) == pytest.approx({t: wanted[t] for t, _ in ranked}, abs=0.02)
            assert ranked[0][1] == pytest.approx(max(wanted.values()), abs=0.02)

    return check


@pytest.mark.parametrize(
    "flags",
    [[], ["norm_before_residual", "fc_norm"], ["norm_before_fc", "norm_output"]],
    ids="+".join,
)
def test_eagle3_in_the_speculators_layout(check_logits, tmp_path, flags):
    head = make_eagle3(SOME_TOKENS, **dict.fromkeys(flags, True))
    head.save(tmp_path)
    check_logits(head, tmp_path, SOME_TOKENS)


def test_eagle3_as_a_pytorch_file_with_the_layer_ids_of_specforge(check_logits, tmp_path):
    head = make_eagle3(SOME_TOKENS)
    head.save(tmp_path, "original")
    as_pytorch_file(tmp_path)
    outputs = [layer - 1 for layer in head.config.feature_layers]
    edit_json(tmp_path / "config.json", eagle_config={LAYERS_KEY: outputs}, **{LAYERS_KEY: ...})
    check_logits(head, tmp_path, SOME_TOKENS)


def test_eagle3_with_its_own_width_and_embedding(check_logits, tmp_path):
    head = make_eagle3(hidden_size=40, target_hidden_size=WIDTH)
    head.save(tmp_path, "original")
    embedding = torch.randn(VOCABULARY, 40, generator=torch.Generator().manual_seed(1))
    tensors = load_file(tmp_path / "model.safetensors") | {"embed_tokens.weight": embedding}
    save_file(tensors, tmp_path / "model.safetensors")
    check_logits(head, tmp_path, embedding=embedding)


@pytest.mark.parametrize(
    ("ids", "changes"),
    [(None, {}), (SOME_TOKENS, {"exit_dim": 50, "num_draft_layers": 1}), (None, {"rnn": False})],
)
def test_redrafter(check_logits, tmp_path, ids, changes):
    head = make_redrafter(ids, **changes)
    head.save(tmp_path)
    check_logits(head, tmp_path, ids)


def test_a_whole_vocabulary_is_scored_for_low_ids_and_those_of_the_text(build_dir, tmp_path):
    size, rare = 20000, 19990
    model = make_tiny_llama(tmp_path / "model", vocab_size=size, num_hidden_layers=TARGET_LAYERS)
    head = make_redrafter(vocab_size=size)
    # Whatever the state is, one of each pair is by far the likeliest.
    rows = head.lm_head[-1].weight.data
    rows[[rare, rare + 1]] = 1000 * torch.stack([rows[0], -rows[0]])
    rows[[18000, 18001]] = 2 * rows[[rare, rare + 1]]
    head.save(tmp_path / "head")
    for tokens, allowed in ((range(10, 20), range(16384)), ([rare] * 10, (rare, rare + 1))):
        done = run(build_dir / "tests/head_driver", model, tmp_path / "head", *tokens)
        best = [json.loads(line)[2][0][0] for line in done.stdout.splitlines()]
        assert len(best) == 28
        assert all(token in allowed for token in best)


def make_requests():
    """Of many lengths. Each pair shares exactly two blocks."""
    dice = random.Random(2)
    prefixes = [dice.choices(range(3, VOCABULARY), k=64) for _ in range(3)]
    prompts = [p + dice.choices(range(3, VOCABULARY), k=dice.randint(1, 30)) for p in prefixes * 2]
    fields = {"max_tokens": 40, "ignore_eos": True, "return_token_ids": True, "logprobs": 1}
    return [{"prompt": prompt, "temperature": 0, **fields} for prompt in prompts]


REQUESTS = make_requests()
ALONE = "--max-seqs 1 --no-prefix-cache"


def choices_of(lines):
    return [line["choices"] for line in lines]


@pytest.fixture(scope="module")
def plain(paceline, model):
    return choices_of(run_batch(paceline, model, REQUESTS, "--draft", "none").lines)


@pytest.fixture(scope="module", params=[make_eagle3, make_redrafter], ids=["eagle3", "redrafter"])
def good_head(request, tmp_path_factory, target, plain):
    """A head that knows these answers by heart, but only from the right features."""
    head = request.param()
    embedding = target.get_input_embeddings().weight
    texts = [r["prompt"] + c[0]["token_ids"] for r, c in zip(REQUESTS, plain, strict=True)]
    features = [features_of(target, head, text) for text in texts]
    optimiser = torch.optim.Adam(head.parameters(), lr=4e-3)
    for step in range(40 * len(texts)):
        text = texts[step % len(texts)]
        logits = unrolled_logits(head, features[step % len(texts)], embedding, text[:-1], 2)
        wanted = torch.tensor([text[2:-1], text[3:]])
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(logits[:, -40:].mT, wanted[:, -40:]).backward()
        optimiser.step()
    folder = tmp_path_factory.mktemp("head")
    head.save(folder)
    return folder


@pytest.mark.parametrize(
    "flags",
    [ALONE, "--max-seqs 1", "", "--max-batch-tokens 40", "--max-seqs 3 --kv-tokens 900"],
)
def test_a_head_is_as_right_in_any_batch_and_after_a_prefix_hit(
    paceline, model, plain, good_head, flags
):
    drafting = ["--draft", good_head, "--draft-tokens", 2]
    lines, stats = run_batch(paceline, model, REQUESTS, *drafting, *flags.split())
    assert choices_of(lines) == plain
    assert stats["accepted_tokens"] > 0.9 * stats["drafted_tokens"]
    assert stats["accepted_tokens"] > 0.55 * stats["generated_tokens"]
    if flags == "--max-seqs 1":
        assert lines[-1]["usage"]["prompt_tokens_details"]["cached_tokens"] == 64


@pytest.mark.parametrize("flags", ["", "--draft-tokens 30", "--draft-tokens 5 --kv-tokens 330"])
def test_heads_change_no_bits_when_sampling_forking_or_short_of_memory(
    paceline, model, good_head, flags
):
    requests = [r | {"temperature": 0.4, "seed": i, "n": 1 + i % 2} for i, r in enumerate(REQUESTS)]
    wanted = run_batch(paceline, model, requests, "--draft", "none").lines
    drafting = ["--draft", f"lookup,{good_head},{model}"]
    lines, stats = run_batch(paceline, model, requests, *drafting, *flags.split())
    assert choices_of(lines) == choices_of(wanted)
    assert stats["preemptions"] > 0 or "--kv-tokens" not in flags


def test_a_head_drafts_past_the_context_that_it_declares(paceline, model, plain, tmp_path):
    make_eagle3(max_position_embeddings=len(REQUESTS[0]["prompt"]) + 4).save(tmp_path)
    drafting = ["--draft", tmp_path, "--draft-tokens", 5]
    lines, stats = run_batch(paceline, model, REQUESTS[:1], *drafting)
    assert choices_of(lines) == plain[:1]
    assert stats["drafted_tokens"] > 5 * 25


def generate_with(paceline, model, head):
    return run(paceline, "generate", model, "a", "--max-tokens", 3, "--draft", head)


def test_a_head_that_names_no_layers_gets_a_warning(paceline, model, tmp_path):
    make_eagle3().save(tmp_path, "original")
    edit_json(tmp_path / "config.json", **{LAYERS_KEY: ...})
    done = generate_with(paceline, model, tmp_path)
    assert done.returncode == 0
    assert "assuming 2, 3, 3" in done.stderr


@pytest.mark.parametrize(
    ("make", "changes", "message"),
    [
        (make_eagle3, {"hidden_size": 64}, "width of 64, and the model 72"),
        (make_eagle3, {"vocab_size": 500, "draft_vocab_size": 500}, "vocabulary of 500"),
        (make_eagle3, {"feature_layers": (2, 4, 9)}, "layers 2, 4, 9, and the model has 6"),
        (make_redrafter, {"hidden_size": 64}, "width of 64, and the model 72"),
        (make_redrafter, {"vocab_size": 200}, "vocabulary of 200, and the model 301"),
    ],
)
def test_a_head_for_another_model_is_refused(paceline, model, tmp_path, make, changes, message):
    make(**changes).save(tmp_path)
    done = generate_with(paceline, model, tmp_path)
    assert done.returncode == 1
    assert message in done.stderr


@pytest.mark.parametrize("make", [make_eagle3, make_redrafter])
def test_a_head_whose_vocabulary_is_padded_further_is_used(paceline, model, plain, tmp_path, make):
    head = make(vocab_size=VOCABULARY + 3, draft_ids=torch.arange(200, VOCABULARY + 3))
    head.save(tmp_path)
    lines, stats = run_batch(paceline, model, REQUESTS, "--draft", tmp_path, "--draft-tokens", 9)
    assert choices_of(lines) == plain
    assert stats["drafted_tokens"] > 0


@pytest.mark.parametrize("name", ["model.safetensors", "pytorch_model.bin"])
def test_a_damaged_head_is_named_and_crashes_nothing(paceline, model, tmp_path, name):
    make_eagle3(SOME_TOKENS).save(tmp_path, "original")
    if name == "pytorch_model.bin":
        as_pytorch_file(tmp_path)
    whole = (tmp_path / name).read_bytes()
    for size in (0, 20, len(whole) // 2, len(whole) - 1):
        (tmp_path / name).write_bytes(whole[:size])
        done = generate_with(paceline, model, tmp_path)
        assert done.returncode == 1
        assert name in done.stderr

    dice = random.Random(3)
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[dice.randrange(-1500, 1500)] = dice.randrange(256)  # The tables are at the ends.
        (tmp_path / name).write_bytes(damaged)
        assert generate_with(paceline, model, tmp_path).returncode in (0, 1)


def test_a_pickle_is_never_executed(paceline, model, tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    make_eagle3().save(tmp_path, "original")
    (tmp_path / "model.safetensors").unlink()
    torch.save({"fc.weight": MakesAFile()}, tmp_path / "pytorch_model.bin")
    done = generate_with(paceline, model, tmp_path)
    assert done.returncode == 1
    assert "open" in done.stderr
    assert not (tmp_path / "made").exists()
