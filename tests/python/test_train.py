"""`paceline-train`, on a tiny random model."""

import codecs
import json
import os
import shutil
import signal
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from commands import run, run_batch
from gemma4 import GEMMA4
from gguf_files import from_folder
from hybrids import HYBRIDS
from paceline.train import acceptance, fitting, vocabulary
from paceline.train.batch import Batch
from paceline.train.corpus import Corpus
from paceline.train.eagle3 import Eagle3
from paceline.train.engine import Engine
from paceline.train.loss import add_gradients
from paceline.train.main import main
from paceline.train.prompt_file import read_prompts
from paceline.train.run import load_student, open_target
from paceline.train.target import Target
from paceline.train.tasks import Tasks
from tiny_models import make_tiny_llama, make_tiny_model, tiny_config

KINDS = ("eagle3", "redrafter")
CPU = torch.device("cpu")

pytestmark = pytest.mark.usefixtures("small_and_untimed")


def train(model, output, *options, kind="eagle3", minutes=0.5):
    call = [model, "--kind", kind, "-o", output, "--minutes", minutes, "--threads", 1, *options]
    return main(list(map(str, call)))


def record(folder):
    return json.loads((folder / "training.json").read_text())


def load_target(model):
    target, engine = open_target(str(model), CPU, threads=1)
    engine.close()
    return target


def open_corpus(folder):
    return Corpus(folder, **json.loads((folder / "source.json").read_text()))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """With small layers, much of its next token follows from the last, and so can be learned."""
    folder = tmp_path_factory.mktemp("target")
    make_tiny_llama(folder, num_hidden_layers=7, initializer_range=0.03)
    target = AutoModelForCausalLM.from_pretrained(folder)
    target.model.embed_tokens.weight.data *= 4
    target.lm_head.weight.data *= 10
    target.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def runs(model, tmp_path_factory):
    """A head of each kind, and the `data` that they share."""
    folder = tmp_path_factory.mktemp("runs")
    for kind in KINDS:
        assert train(model, folder / kind, "--data", folder / "data", kind=kind, minutes=3) == 0
    return folder


@pytest.fixture(scope="module")
def target(model):
    return load_target(model)


@pytest.mark.parametrize("kind", KINDS)
def test_a_head_learns_within_its_time_and_is_saved_as_measured(runs, target, kind):
    saved = record(runs / kind)
    first, *_, last = saved["curve"]
    assert last["tokens_a_step"] > first["tokens_a_step"] > 1.1
    assert saved["seconds"] == pytest.approx(180, abs=12)
    student = load_student(runs / kind, kind, target)
    again = acceptance.measure(student, open_corpus(runs / "data").held_out)
    assert again.tokens_a_step == pytest.approx(last["tokens_a_step"], abs=1e-3)


def test_texts_are_shared_and_held_out_prompts_are_not_trained_on(runs):
    corpus = open_corpus(runs / "data")
    assert {record(runs / kind)["curve"][0]["corpus_tokens"] for kind in KINDS} == {corpus.tokens()}
    held = {text.prompt() for text in corpus.held_out}
    assert len(held) > 1
    assert not held & {text.prompt() for text in corpus.training}


def test_cached_states_are_those_of_each_text_alone(runs, model):
    oracle = AutoModelForCausalLM.from_pretrained(model)
    for text in open_corpus(runs / "data").training[:12]:
        assert text.own_start > 0
        layers = oracle(text.tokens[None], output_hidden_states=True).hidden_states
        expected = torch.cat([layers[i][0] for i in (2, 3, 4, 7)], dim=1)
        assert (text.states - expected).norm() < 0.03 * expected.norm()


OTHER_FAMILIES = {
    "hybrid": HYBRIDS["qwen3.5"],
    "windows and a cap": GEMMA4["gemma4-small"],
    "scaled logits": ("granite", {"logits_scaling": 3.0, "num_hidden_layers": 4}),
}


@pytest.mark.parametrize("name", OTHER_FAMILIES)
@torch.no_grad()
def test_the_engine_records_what_transformers_computes(tmp_path, name):
    kind, settings = OTHER_FAMILIES[name]
    folder = make_tiny_model(tmp_path, tiny_config(kind, **settings))
    with closing(Engine(str(folder), ["--weights", "f32", "--draft-tokens", "3"])) as engine:
        target = Target(str(folder), engine, CPU)
        # The second has a prefix in the cache, and `lookup` guesses for both.
        for seed in range(2):
            prompt = [*range(10, 80), 11, 12 + seed]
            request = {"prompt": prompt, "max_tokens": 30, "temperature": 0, "ignore_eos": True}
            engine.submit(request, seed)
            text = engine.take()
    assert text.prompt_length == 72
    assert len(text.tokens) > 95
    oracle = AutoModelForCausalLM.from_pretrained(folder)
    outputs = oracle(text.tokens[None], output_hidden_states=True)
    expected = torch.cat([outputs.hidden_states[i][0] for i in (2, 2, 1, 4)], dim=1)
    assert (text.states - expected).norm() < 0.01 * expected.norm()
    logits = target.logits(text.states[:, -72:], slice(None))
    assert (logits - outputs.logits[0]).norm() < 0.02 * outputs.logits.norm()
    assert target.embedding.equal(oracle.get_input_embeddings().weight.bfloat16())


def test_a_head_trained_on_a_hybrids_gguf_drafts_for_it(paceline, tmp_path):
    kind, settings = HYBRIDS["qwen3.5"]
    config = tiny_config(kind, **settings | {"initializer_range": 0.03, "attention_bias": False})
    folder = make_tiny_model(tmp_path / "model", config)
    weights = AutoModelForCausalLM.from_pretrained(folder)
    weights.model.embed_tokens.weight.data *= 10
    weights.lm_head.weight.data *= 10
    weights.save_pretrained(folder)
    model = from_folder(folder).write(tmp_path / "model.gguf")
    assert train(model, tmp_path / "head", minutes=1) == 0
    first, *_, last = record(tmp_path / "head")["curve"]
    assert last["steps"] > first["steps"]

    fields = {"max_tokens": 60, "temperature": 0, "ignore_eos": True}
    requests = [{"prompt": text, **fields} for text in ("The fox", "Hello there!")]
    plain = run_batch(paceline, folder, requests, "--draft", "none").lines
    drafting = ["--draft", tmp_path / "head", "--draft-tokens", 4]
    lines, stats = run_batch(paceline, folder, requests, *drafting)
    assert [line["choices"] for line in lines] == [line["choices"] for line in plain]
    # By chance it would be 4 in 301.
    assert stats["accepted_tokens"] > 0.2 * stats["generated_tokens"]


def test_recording_needs_a_folder(paceline, model, tmp_path):
    done = run(paceline, "generate", model, "a", "--draft", f"record:{tmp_path / 'absent'}")
    assert done.returncode != 0
    assert "absent, but that is no folder" in done.stderr


def test_our_own_prompts_vary_and_quote_earlier_answers():
    tasks = Tasks()
    assert not any(tasks.draw(seed).quotes for seed in range(50))
    tasks.add_passage("The sky fell. And th")
    drawn = [tasks.draw(seed) for seed in range(3000)]
    assert len({task.text for task in drawn}) > 1800
    for task in drawn:
        assert task.quotes == ("The sky fell." in task.text)
        assert "{" not in task.text
        assert "And th" not in task.text


def test_a_batch_scores_its_own_tokens_and_the_targets_favourites(runs, target, monkeypatch):
    monkeypatch.setattr(vocabulary, "RIVALS_A_TEXT", 40)
    batch = Batch(open_corpus(runs / "data").training[:1], CPU)
    chooser = vocabulary.TokenChooser(target, torch.arange(301))
    chosen = set(chooser.for_training(batch).tolist())
    assert len(chosen) == 250
    assert chosen >= set(batch.tokens.tolist())
    assert chosen >= set(target.logits(batch.final, slice(None)).argmax(1).tolist())


def draft_logits(student, text, slot, tokens):
    """From the head's plain `forward`, after `slot` is fed these tokens."""
    fed = text.tokens[1 : slot + 2].repeat(len(tokens), 1)
    fed[:, slot] = torch.tensor(tokens)
    embedded = student.target.embedding[fed].float()
    features, final = text.states[: slot + 1].float().split(3 * embedded.shape[-1], dim=1)
    if isinstance(student.head, Eagle3):
        return student.head(features, embedded)[-1, slot]
    return student.head(final, embedded)[-1, slot, student.draft_ids]


@pytest.fixture
def exact_student(runs, model, kind, monkeypatch):
    for module in ("target", "student"):
        monkeypatch.setattr(f"paceline.train.{module}.product_type", lambda _: torch.float32)
    return load_student(runs / kind, kind, load_target(model))


@pytest.mark.parametrize("kind", KINDS)
@torch.no_grad()
def test_acceptance_is_that_of_drafting_step_by_step(runs, exact_student):
    texts = open_corpus(runs / "data").held_out[:2]
    earned = []
    for text in texts:
        tokens, slot = text.tokens.tolist(), text.answer_start - 1
        while slot + 2 < len(tokens):
            tree, unchosen, path, score = set(), {}, (), 0
            for _ in range(4):
                logits = draft_logits(exact_student, text, slot, [tokens[slot + 1], *path])
                children = zip(
                    exact_student.draft_ids.tolist(), logits.log_softmax(0).tolist(), strict=True
                )
                unchosen |= {(*path, token): score + logprob for token, logprob in children}
                path = max(unchosen, key=unchosen.get)
                score = unchosen.pop(path)
                tree.add(path)
            truth = tuple(tokens[slot + 2 :])
            accepted = sum(truth[: len(path)] == path for path in tree)
            earned.append(min(accepted + 1, len(truth)))
            slot += earned[-1]
    assert max(earned) > 2
    measured = acceptance.measure(exact_student, texts).tokens_a_step
    assert measured == pytest.approx(sum(earned) / len(earned))


@pytest.mark.parametrize("kind", KINDS)
def test_gradients_are_those_of_the_cross_entropy(runs, exact_student, monkeypatch):
    monkeypatch.setattr(vocabulary, "TRAINED_TOKENS", 301)
    student = exact_student
    texts = [
        replace(text, tokens=text.tokens[:12], states=text.states[:12], own_start=5)
        for text in open_corpus(runs / "data").held_out[:2]
    ]
    loss = 0
    for text in texts:
        final = text.states[:, -student.target.embedding.shape[1] :]
        wanted = (student.target.logits(final, slice(None)) / 0.7).softmax(-1)
        for step in range(2):
            for slot in range(text.own_start - 1, len(text.tokens) - 1 - step):
                fed = text.tokens[slot + 1 : slot + 2 + step].tolist()
                logprobs = draft_logits(student, text, slot, fed).log_softmax(0)
                loss -= 0.6**step * logprobs @ wanted[slot + 1 + step]
    weights = [weight for weight in student.head.parameters() if weight.requires_grad]
    batch = Batch(texts, CPU)
    expected = torch.autograd.grad(loss / len(batch.tokens), weights)
    add_gradients(student, batch, steps=2)
    torch.testing.assert_close(
        [weight.grad for weight in weights], list(expected), atol=1e-4, rtol=1e-3
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_resumes(runs, model, tmp_path, monkeypatch, capsys, number):
    options = ("--data", runs / "data", "--layout", "original")
    with monkeypatch.context() as patch:
        patch.setattr(fitting, "schedule", lambda _: signal.raise_signal(number) or (0.01, 1))
        assert train(model, tmp_path, *options) == 1
    assert "repeat the command" in capsys.readouterr().err
    assert record(tmp_path)["steps"] == 1
    assert "midlayer.mlp.up_proj.weight" in load_file(tmp_path / "model.safetensors")

    assert train(model, tmp_path, *options) == 0
    assert "resuming from step 1" in capsys.readouterr().err
    steps, weights = record(tmp_path)["steps"], (tmp_path / "model.safetensors").read_bytes()
    assert steps > 1
    assert train(model, tmp_path, *options) == 0
    assert record(tmp_path)["steps"] == steps
    assert (tmp_path / "model.safetensors").read_bytes() == weights


def test_given_prompts_are_the_ones_answered(model, tmp_path):
    prompts = tmp_path / "prompts.jsonl"
    chat = {"body": {"messages": [{"role": "user", "content": "Hello"}]}}
    prompts.write_text(f'{{"prompt": "The fox"}}\n{json.dumps(chat)}\n')
    assert train(model, tmp_path / "head", "--prompts", prompts, minutes=0.01) == 0
    corpus = open_corpus(tmp_path / "head" / "data")
    tokenizer = AutoTokenizer.from_pretrained(model)
    sides = [{tokenizer.decode(t.prompt()) for t in s} for s in (corpus.training, corpus.held_out)]
    rendered = "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"
    assert sorted(map(list, sides)) == [[rendered], ["The fox"]]


def test_a_model_with_no_chat_template_writes_its_own_text(model, tmp_path):
    base = shutil.copytree(model, tmp_path / "base")
    (base / "chat_template.jinja").unlink()
    assert train(base, tmp_path / "head", kind="redrafter", minutes=0.01) == 0
    assert len(open_corpus(tmp_path / "head" / "data").training) == 7


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_prompt_files_from_any_editor(tmp_path, encoding, newline):
    path = tmp_path / "prompts.txt"
    path.write_bytes(newline.join(["Caf\u00e9?", "", " a\u2028b ", ""]).encode(encoding))
    contents = {line: chat[0]["content"] for line, chat in read_prompts(path).items()}
    assert contents == {1: "Caf\u00e9?", 3: "a\u2028b"}


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (codecs.BOM_UTF8, "needs 2 different prompts"),
        (b"same\nsame", "needs 2 different prompts"),
        (b"one\n\xff", "not UTF-8"),
        (b'{"prompt": "a"}\n{"prompt"', "line 2: expected JSON"),
        (b'{"question": "a"}', "line 1: expected an object"),
        (b'{"messages": [{"role": "user"}]}', "line 1: expected each message"),
        (b"short\n" + b"#" * 300, "line 2 has 3"),
    ],
)
def test_bad_prompts_are_refused(model, tmp_path, capsys, content, complaint):
    (tmp_path / "prompts").write_bytes(content)
    assert train(model, tmp_path / "head", "--prompts", tmp_path / "prompts") == 1
    assert complaint in capsys.readouterr().err


@pytest.mark.parametrize(
    "options",
    [
        *(["--minutes", value] for value in ("0", "-1", "nan", "inf", "soon")),
        ["--kind", "medusa"],
        ["--threads", "0"],
        ["--kind", "redrafter", "--layout", "original"],
    ],
)
def test_a_wrong_call_exits_with_2(model, tmp_path, capsys, options):
    with pytest.raises(SystemExit, match="2"):
        train(model, tmp_path, *options)
    assert options[-2] in capsys.readouterr().err.splitlines()[-1]


def test_folders_that_do_not_fit_are_refused(runs, model, tiny_llama, tmp_path, capsys):
    def complaint(*arguments, **options):
        assert train(*arguments, **options) == 1
        return capsys.readouterr().err.splitlines()[-1]

    head, data = tmp_path / "head", ("--data", runs / "data")
    assert "no folder" in complaint(tmp_path / "absent", head)
    assert "cannot load the model" in complaint(tmp_path, head)
    assert "not trained here" in complaint(model, model)
    assert "kind eagle3" in complaint(model, runs / "eagle3", kind="redrafter")
    assert "run for another model" in complaint(tiny_llama, runs / "eagle3")
    assert "text from another model" in complaint(tiny_llama, head, *data)
    (tmp_path / "prompts").write_text("one\ntwo")
    assert "other prompts" in complaint(model, head, *data, "--prompts", tmp_path / "prompts")
    damaged = shutil.copytree(runs / "eagle3", tmp_path / "damaged")
    os.truncate(damaged / "model.safetensors", 100)
    assert "cannot resume" in complaint(model, damaged, *data)


def test_a_failure_of_the_engine_is_passed_on(model, tmp_path, capsys):
    broken = shutil.copytree(model, tmp_path / "broken")
    config = json.loads((broken / "config.json").read_text()) | {"hidden_act": "tanh"}
    (broken / "config.json").write_text(json.dumps(config))
    assert train(broken, tmp_path / "head") == 1
    assert "tanh" in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.speculators
def test_the_speculators_package_gives_our_logits(runs, target, tmp_path):
    """$PACELINE_TRAINED_HEAD names another head to check, whose `data` folder is inside it."""
    folder, data = runs / "eagle3", runs / "data"
    if other := os.environ.get("PACELINE_TRAINED_HEAD"):
        folder, data = Path(other), Path(other) / "data"
        config = json.loads((folder / "config.json").read_text())
        target = load_target(config["speculators_config"]["verifier"]["name_or_path"])
    head = load_student(folder, "eagle3", target).head
    text = open_corpus(data).held_out[0]
    features = text.states[:, : head.fc.in_features].float()
    slots = len(features) - 3
    tokens = torch.stack([text.tokens[1 + step :][:slots] for step in range(3)])
    torch.save({"features": features, "tokens": text.tokens}, tmp_path / "in.pt")
    here = Path(__file__).parent
    python = here.parents[1] / ".venv-speculators/bin/python"
    call = [python, here / "speculators_logits.py", folder, tmp_path / "in.pt", tmp_path / "out.pt"]
    subprocess.run(call, check=True)
    theirs = torch.load(tmp_path / "out.pt")[:, :slots]
    ours = head(features[:slots], target.embedding[tokens].float()).detach()
    print(
        f"logits up to {ours.abs().max():.1f} differ by at most {(ours - theirs).abs().max():.1e}"
    )
    torch.testing.assert_close(ours, theirs, atol=2e-3, rtol=0)
