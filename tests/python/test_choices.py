"""`batch --choices` and `LLM.choose`, against probabilities from transformers."""

import json

import pandas
import pyarrow
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from commands import from_jsonl, run, to_jsonl
from paceline import LLM, SamplingParams

# Some start alike, and one is the start of another.
LABELS = ["the", "the dog", "fox", "a", "é, b"]
BODIES = ["The quick brown", "Hello there", "One engine", "<|im_end|>é", "7"]
PROMPT = "Sort: {Body}"
RULE = "Answer with exactly one of these, and nothing else:\n"
EXACT = {"weights": "f32", "kv_type": "f32", "threads": 1}


@pytest.fixture(scope="module")
def choose(paceline, tiny_llama):
    def run_rows(bodies, *flags, labels=LABELS, status=0):
        exact = [f"--{name.replace('_', '-')}={value}" for name, value in EXACT.items()]
        choices = ",".join(f'"{label}"' if "," in label else label for label in labels)
        table = ["-i", "-", "--prompt", PROMPT, "--choices", choices, *exact, *flags]
        rows = to_jsonl({"Body": body} for body in bodies)
        done = run(paceline, "batch", tiny_llama, *table, stdin=rows)
        assert done.returncode == status, done.stderr
        return done

    return run_rows


@pytest.fixture(scope="module")
def llm(tiny_llama):
    with LLM(tiny_llama, **EXACT) as loaded:
        yield loaded


SPACED = (
    "{% for m in messages %}{% if m.role == 'user' %}[{{ m.content }}]"
    "{% else %} {{ m.content }} <|endoftext|>{% endif %}{% endfor %}"
)


@pytest.mark.parametrize("labels", [LABELS, ["the", "then"], ["a b", "a c"]])
@pytest.mark.parametrize(
    ("template", "whole"),
    [
        (None, "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n{}<|im_end|>"),
        (SPACED, "[{}] {} <|endoftext|>"),
    ],
    ids=["chatml", "spaced"],
)
def test_each_label_is_scored_as_a_whole_answer(
    choose, tiny_llama, tmp_path, labels, template, whole
):
    model = AutoModelForCausalLM.from_pretrained(tiny_llama)
    tokenizer = AutoTokenizer.from_pretrained(tiny_llama)

    def score(body, label):
        text = whole.format(RULE + "\n".join(labels) + f"\n\nSort: {body}", label)
        ids = torch.tensor(tokenizer.encode(text, add_special_tokens=False))
        with torch.no_grad():
            logprobs = model(ids[None, :-1]).logits[0].double().log_softmax(-1)
        return logprobs.gather(1, ids[1:, None]).sum()

    (tmp_path / "template").write_text(template or tokenizer.chat_template)
    done = choose(BODIES[:3], "--chat-template", tmp_path / "template", labels=labels)
    for body, row in zip(BODIES[:3], from_jsonl(done.stdout), strict=True):
        shares = torch.stack([score(body, label) for label in labels]).softmax(0)
        assert row == {
            "Body": body,
            "output": labels[shares.argmax()],
            "probability": pytest.approx(shares.max().item(), abs=2e-4),
            "finish_detail": "eos",
            "error": None,
        }


def test_the_answers_depend_on_nothing_else(choose):
    alone = [choose([body], "--no-prefix-cache").stdout for body in BODIES]
    assert choose(BODIES).stdout == "".join(alone)
    cramped = ["--max-seqs", 2, "--max-batch-tokens", 7, "--kv-tokens", 160, "--temperature", 2]
    assert choose(BODIES, *cramped).stdout == "".join(alone)


def test_a_prompt_is_computed_once_for_all_labels(choose, tmp_path):
    labels = list("abcdefgh")
    choose(["x " * 200], "--stats", tmp_path / "stats", labels=labels)
    stats = json.loads((tmp_path / "stats").read_text())
    prompt = stats["prompt_tokens"] // len(labels)
    assert prompt > 400
    # The cache shares blocks of 32 tokens, so each label repeats less than one.
    assert stats["rows"] <= prompt + (len(labels) - 1) * (32 + 2)


def test_people_see_the_probability(choose):
    [row] = from_jsonl(choose(["a"]).stdout)
    shown = choose(["a"], "--format", "text").stdout
    assert shown.endswith(f"> Sort: a\n{row['output']} [probability {row['probability']:.2f}]\n\n")


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["a"], "2 to 256 labels, but has 1"),
        ([*map(str, range(257))], "but has 257"),
        (["a", "", "b"], "1 to 1024 bytes"),
        (["a", "x" * 1025], "1 to 1024 bytes"),
        (["a", "b", " a"], "'a' twice"),
        (["a", "b\nc"], "one line"),
    ],
)
def test_bad_labels_are_named(choose, llm, labels, cause):
    [complaint] = choose(["a"], labels=labels, status=2).stderr.splitlines()
    assert "--choices" in complaint
    assert cause in complaint
    with pytest.raises(ValueError, match=cause):
        llm.choose({"Body": ["a"]}, PROMPT, labels)


def test_choices_need_a_table_and_no_schema(choose, paceline, tmp_path):
    (tmp_path / "schema").write_text("{}")
    said = choose(["a"], "--json-schema", tmp_path / "schema", status=2).stderr
    assert "--choices cannot be used with --json-schema" in said
    assert "need --prompt" in run(paceline, "batch", "m", "-i", "-", "--choices", "a,b").stderr


@pytest.mark.parametrize("kind", [dict, pandas.DataFrame, pyarrow.table])
def test_a_frame_gets_the_commands_answers(choose, llm, tmp_path, kind):
    bodies = [*BODIES, None, "x " * 600]
    (tmp_path / "system").write_text("Be brief.")
    rows = from_jsonl(choose(bodies, "--system-file", tmp_path / "system", status=1).stdout)

    frame = kind({"output": list(range(7)), "body": bodies})
    with pytest.warns(UserWarning, match="empty in 1 of the rows, first at position 5"):
        answered = llm.choose(frame, PROMPT, LABELS, system="Be brief.", use_tqdm=False)
    assert type(answered) is type(frame)
    assert pyarrow.table(frame).num_columns == 2
    got = pyarrow.table(answered).to_pylist()
    assert [(row["output"], row["output_2"], row["probability"]) for row in got] == [
        (place, row["output"], row["probability"]) for place, row in enumerate(rows)
    ]
    assert [row["finish_detail"] for row in got] == ["eos"] * 6 + ["error"]
    assert rows[-1]["error"] == "line 7: " + got[-1]["error"]


def test_a_frame_keeps_its_index_and_may_be_long_or_empty(llm):
    frame = pandas.DataFrame({"Body": [7, 8] * 150}, index=range(300, 0, -1))
    answered = llm.choose(frame, PROMPT, ["a", "b"], use_tqdm=False)
    pair = llm.choose({"Body": ["7", "8"]}, PROMPT, ["a", "b"], use_tqdm=False)["probability"]
    assert pair[0] != pair[1]
    assert answered["probability"].tolist() == pair * 150
    assert answered.index.equals(frame.index)
    assert llm.choose(frame[:0], PROMPT, ["a", "b"]).shape == (0, 5)


def test_wrong_arguments_are_named(llm):
    for arguments, kind, cause in [
        (([{"Body": "a"}], PROMPT, LABELS), TypeError, "frame must be"),
        (({"Text": ["a"]}, PROMPT, LABELS), ValueError, "matches none of the columns 'Text'"),
        (({"Body": ["a"]}, "No slot", LABELS), ValueError, "prompt has no"),
        (({"Body": ["a"]}, PROMPT, "a,b"), TypeError, "choices must be"),
        (({"Body": ["a"]}, PROMPT, [1, 2]), TypeError, "each of choices"),
    ]:
        with pytest.raises(kind, match=cause):
            llm.choose(*arguments)


@pytest.mark.parametrize("first", [1, 2, 33, 69, 70, 500])
def test_scoring_the_end_of_a_prompt_gives_the_bits_of_scoring_it_all(llm, first):
    def scores(**params):
        scoring = SamplingParams(max_tokens=0, prompt_logprobs=2, **params)
        return llm.generate([list(range(5, 75))], scoring, use_tqdm=False)[0]

    whole, end = scores(), scores(prompt_logprobs_from=first)
    assert end.prompt_logprobs == [None] * min(first, 70) + whole.prompt_logprobs[first:]
    assert end.num_cached_tokens == (min(first, 70) - 1) // 32 * 32
