"""The kinds of head that others publish, against transformers and the speculators package."""

import copy
import json
import random
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from commands import run, run_batch
from gemma4 import GEMMA4
from gguf_files import from_folder
from published_heads import Assistant, DFlash, QwenEagle3, as_stored, hidden_states
from tiny_models import edit_json, make_tiny_model, tiny_config

LONG = random.Random(0).choices(range(8, 301), k=2100)
SHORT = LONG[:94]  # A block of guesses then runs over the end of a block of the cache.
EXACT = ["--weights", "f32", "--kv-type", "f32"]
TARGETS = {"llama": ("llama", {"num_hidden_layers": 4}), **GEMMA4}


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def targets(tmp_path_factory):
    """By name, a folder and its model in transformers."""
    made = {}
    for name, (kind, settings) in TARGETS.items():
        sizes = {key: 320 for key in ("vocab_size", *settings) if key.startswith("vocab_size")}
        config = tiny_config(kind, **settings | sizes, max_position_embeddings=4096)
        folder = make_tiny_model(tmp_path_factory.mktemp(name), config)
        made[name] = folder, AutoModelForCausalLM.from_pretrained(folder)
    return made


def expanded(build_dir, model, head, tokens):
    """For two sequences over two steps: a node's true length, its path, and what it ranks."""
    done = run(build_dir / "tests/head_driver", model, head, *tokens)
    assert done.returncode == 0, done.stderr
    nodes = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(nodes) == 2 * 2 * (1 + 2 + 4)
    return nodes


def check(ranked, logits):
    wanted = logits.log_softmax(-1)
    # A feature may round to the other neighbour in bf16.
    assert dict(ranked) == pytest.approx({t: wanted[t].item() for t, _ in ranked}, abs=0.02)
    assert ranked[0][1] == pytest.approx(wanted.max().item(), abs=0.02)


def check_head(build_dir, model, head, folder, tokens):
    head.read(tokens)
    for length, path, ranked in expanded(build_dir, model, folder, tokens)[::3]:
        check(ranked, head.lm_head @ head.state(length, path))


def test_an_eagle3_of_qwen_past_its_declared_context(build_dir, targets, tmp_path):
    model, target = targets["llama"]
    head = QwenEagle3(target)
    check_head(build_dir, model, head, head.save(tmp_path), LONG)


@pytest.mark.parametrize(
    ("layout", "tokens", "changes"),
    [
        ("authors", LONG, {"window": 40}),
        ("speculators", SHORT, {"window": 20, "causal": False, "layers": (0, 1, 3)}),
    ],
    ids=["long", "short"],
)
def test_dflash(build_dir, targets, tmp_path, layout, tokens, changes):
    model, target = targets["llama"]
    head = DFlash(target, **changes)
    check_head(build_dir, model, head, head.save(tmp_path, layout), tokens)


def test_gemmas_assistant_and_dflash_beside_a_gguf(build_dir, targets, tmp_path):
    folder, target = targets["gemma4-moe"]
    model = from_folder(folder).write(tmp_path / "model.gguf")
    for head in (Assistant(target), DFlash(target)):
        check_head(build_dir, model, head, head.save(tmp_path / type(head).__name__), SHORT)


def test_gemmas_assistant_with_clusters(build_dir, targets, tmp_path):
    model, target = targets["gemma4-small"]
    head = Assistant(target, clusters=5)
    head.read(LONG)
    for length, path, ranked in expanded(build_dir, model, head.save(tmp_path), LONG)[::3]:
        logits = head.run(length, path).logits[0, 0]
        # transformers gives the tokens that it does not score the least logit.
        check(ranked, logits.masked_fill(logits == logits.min(), -torch.inf))


FIELDS = {"max_tokens": 13, "ignore_eos": True, "return_token_ids": True, "logprobs": 1}
REQUESTS = [{"prompt": LONG[:64] + LONG[-extra:], "temperature": 0, **FIELDS} for extra in (3, 25)]


def choices_of(lines):
    return [line["choices"] for line in lines]


@pytest.fixture(scope="module", params=[DFlash, Assistant])
def good_head(request, paceline, targets, tmp_path_factory):
    """Its last matrix is solved to give these answers, but only from the right states."""
    make = request.param
    model, target = targets["llama" if make is DFlash else "gemma4-small"]
    plain = choices_of(run_batch(paceline, model, REQUESTS, *EXACT, "--draft", "none").lines)
    head, states, wanted = make(target), [], []
    with torch.no_grad():
        for one, (choice,) in zip(REQUESTS, plain, strict=True):
            text = one["prompt"] + choice["token_ids"]
            head.read(text)
            for length in range(len(one["prompt"]) + 1, len(text) - 1):
                states += [head.state(length, text[length : length + depth]) for depth in (0, 1)]
                wanted += text[length : length + 2]
    logits = 10.0 * torch.nn.functional.one_hot(torch.tensor(wanted), len(head.lm_head))
    head.lm_head = (torch.linalg.pinv(torch.stack(states)) @ logits).T.contiguous()
    return model, head.save(tmp_path_factory.mktemp("head")), plain


@pytest.mark.parametrize("flags", ["--max-seqs 1", "--max-batch-tokens 40"])
def test_it_is_as_right_in_a_batch_and_after_a_prefix_hit(paceline, good_head, flags):
    model, head, plain = good_head
    drafting = ["--draft", head, "--draft-tokens", 2, *flags.split()]
    lines, stats = run_batch(paceline, model, REQUESTS, *EXACT, *drafting)
    assert choices_of(lines) == plain
    assert stats["accepted_tokens"] > 0.9 * stats["drafted_tokens"]
    assert stats["accepted_tokens"] > 0.5 * stats["generated_tokens"]
    if flags == "--max-seqs 1":
        assert lines[-1]["usage"]["prompt_tokens_details"]["cached_tokens"] == 64


@pytest.mark.parametrize("flags", ["--draft-tokens 30", "--draft-tokens 5 --kv-tokens 520"])
def test_it_changes_no_bits_when_sampling_forking_or_short_of_memory(paceline, good_head, flags):
    model, head, _ = good_head
    changes = {"temperature": 0.4, "max_tokens": 120}
    requests = [r | changes | {"seed": i, "n": 1 + i % 2} for i, r in enumerate(REQUESTS * 3)]
    wanted = run_batch(paceline, model, requests, "--draft", "none").lines
    lines, stats = run_batch(paceline, model, requests, "--draft", head, *flags.split())
    assert choices_of(lines) == choices_of(wanted)
    assert stats["accepted_tokens"] > 0
    assert stats["preemptions"] > 0 or "--kv-tokens" not in flags


def test_dflash_drafts_as_deep_as_its_block(paceline, targets, tmp_path):
    """Nothing tells its tokens apart, so the model and every row of a block pick the first."""
    target = copy.deepcopy(targets["llama"][1])
    target.lm_head.weight.zero_()
    model = shutil.copytree(targets["llama"][0], tmp_path / "model")
    target.save_pretrained(model)
    head = DFlash(target).save(tmp_path / "head", block_size=16)
    request = REQUESTS[0] | {"max_tokens": 1000}
    _, stats = run_batch(paceline, model, [request], "--draft", head, "--draft-tokens", 30)
    assert 12 < stats["generated_tokens"] / stats["steps"] <= 16


def complaint(paceline, model, head):
    done = run(paceline, "generate", model, "a", "--max-tokens", 3, "--draft", head)
    assert done.returncode == 1
    return done.stderr


@pytest.mark.parametrize("make", [QwenEagle3, DFlash, Assistant])
def test_a_tensor_that_nothing_uses_is_refused(paceline, targets, tmp_path, make):
    model, target = targets["gemma4-small"]
    path = make(target).save(tmp_path) / "model.safetensors"
    save_file(load_file(path) | {"markov_w1.weight": torch.zeros(2, 2)}, path)
    assert "markov_w1.weight" in complaint(paceline, model, tmp_path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"block_size": 1}, "block_size"),
        ({"block_size": ...}, "block_size"),
        ({"mask_token_id": 320}, "mask_token_id"),
        ({"aux_hidden_state_layer_ids": []}, "a list of layers"),
        ({"aux_hidden_state_layer_ids": [1, 5]}, "layers 1, 5, and the model has 4"),
        ({"speculators_model_type": "dspark"}, "eagle3 or dflash"),
    ],
)
def test_a_dflash_that_does_not_fit_is_refused(paceline, targets, tmp_path, changes, message):
    model, target = targets["llama"]
    edit_json(DFlash(target).save(tmp_path, "speculators") / "config.json", **changes)
    assert message in complaint(paceline, model, tmp_path)


def test_an_assistant_for_another_model_is_refused(paceline, targets, tmp_path):
    Assistant(targets["gemma4-small"][1]).save(tmp_path)
    assert "it is for Gemma 4" in complaint(paceline, targets["llama"][0], tmp_path)
    assert "global layers with 2" in complaint(paceline, targets["gemma4-moe"][0], tmp_path)


@pytest.mark.speculators
@pytest.mark.parametrize("kind", ["eagle3", "dflash", "dflash from its anchor"])
def test_the_speculators_package_gives_the_engines_logits(build_dir, targets, tmp_path, kind):
    model, target = targets["llama"]
    if kind == "eagle3":
        layers, folder = QwenEagle3.LAYERS, QwenEagle3(target).save(tmp_path / "head")
    else:
        head = DFlash(target, layers=(0, 2), window=40, causal=False)
        layers = (1, 3)
        folder = head.save(tmp_path / "head", "speculators", sample_from_anchor="anchor" in kind)
    proposals = {"proposal_methods": [{"proposal_type": "greedy"}], "algorithm": kind.split()[0]}
    verifier = {"name_or_path": str(model), "architectures": ["LlamaForCausalLM"]}
    settings = proposals | {"default_proposal_method": "greedy", "verifier": verifier}
    edit_json(folder / "config.json", speculators_config=settings)

    nodes = [node for node in expanded(build_dir, model, folder, LONG) if node[0] == len(LONG)]
    tokens = LONG + nodes[-1][1] + [0] * 8
    features = as_stored(torch.cat([hidden_states(target, tokens)[i][0] for i in layers], dim=-1))
    given = {"features": features, "tokens": torch.tensor(tokens), "anchor": len(LONG) - 1}
    torch.save(given, tmp_path / "in.pt")
    here = Path(__file__).parent
    python = here.parents[1] / ".venv-speculators/bin/python"
    call = [python, here / "speculators_logits.py", folder, tmp_path / "in.pt", tmp_path / "out.pt"]
    subprocess.run(call, check=True)
    theirs = torch.load(tmp_path / "out.pt")
    chain = [node for node in nodes if node[1] == nodes[-1][1][: len(node[1])]]
    assert len(chain) == 3
    for depth, (_, _, ranked) in enumerate(chain):
        check(ranked, theirs[depth, len(LONG) - 2] if kind == "eagle3" else theirs[depth])
