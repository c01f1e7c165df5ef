"""Holds structured output to the jsonschema package and to Python's re."""

import itertools
import json
import math
import random
import re

import jsonschema
import pytest
from tokenizers import Tokenizer

from commands import from_jsonl, run, run_batch, to_jsonl
from schema_cases import CASES, of

ONE_THREAD = ("--threads", "1")


def is_valid(schema, value):
    validator = jsonschema.Draft202012Validator
    return validator(schema, format_checker=validator.FORMAT_CHECKER).is_valid(value)


def spellings(value):
    compact = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return [json.dumps(value, ensure_ascii=False), compact]


@pytest.fixture(scope="module")
def masks(build_dir):
    """Asks which texts a constraint's masks let through, and for random ones that they do."""

    def ask(questions):
        lines = to_jsonl({"texts": [], "samples": 0, **question} for question in questions)
        done = run(build_dir / "tests" / "grammar_driver", stdin=lines)
        assert done.returncode == 0, done.stderr
        return from_jsonl(done.stdout)

    return ask


@pytest.mark.parametrize("name", CASES)
def test_masks_pass_valid_instances_and_nothing_else(masks, name):
    schema, instances = CASES[name]
    assert all(is_valid(schema, instance) for instance in instances)
    texts = [text for instance in instances for text in spellings(instance)]
    [answer] = masks([{"schema": schema, "texts": texts, "samples": 100}])
    assert "error" not in answer
    assert [text for text, passes in zip(texts, answer["passes"], strict=True) if not passes] == []
    assert len(answer["samples"]) >= 30
    assert [text for text in answer["samples"] if not is_valid(schema, json.loads(text))] == []


def test_values_of_other_schemas_pass_only_if_they_are_valid(masks):
    values = [instance for _, instances in CASES.values() for instance in instances]
    texts = [json.dumps(value) for value in values]
    answers = masks({"schema": schema, "texts": texts} for schema, _ in CASES.values())
    for (name, (schema, _)), answer in zip(CASES.items(), answers, strict=True):
        for value in itertools.compress(values, answer["passes"]):
            assert is_valid(schema, value), name


def test_number_bounds_are_exact(masks):
    rng = random.Random(1)
    bounds = [0, 1, -1, 9, 10, 99.5, 100, -100, 0.1, 0.25, -0.05, 12.034, 1000, -999]
    near = [b + step for b in bounds for step in (0, 1, -1, 0.001, -0.001)]
    near += [math.nextafter(b, side) for b in bounds if b for side in (math.inf, -math.inf)]
    texts = [json.dumps(n) for n in near] + ["0.99999999999999999999", "1.00000000000000000001"]
    schemas = []
    for _ in range(150):
        low, high = sorted(rng.sample(bounds, 2))
        schema = {"type": rng.choice(["integer", "number"])}
        schema[rng.choice(["minimum", "exclusiveMinimum", "default"])] = low
        schema[rng.choice(["maximum", "exclusiveMaximum", "default"])] = high
        schemas.append(schema)
    answers = masks({"schema": schema, "texts": texts} for schema in schemas)
    for schema, answer in zip(schemas, answers, strict=True):
        for text, passes in zip(texts, answer.get("passes", [False] * len(texts)), strict=True):
            valid = is_valid(schema, json.loads(text))
            usual = len(text) < 22 and (schema["type"] == "number" or "." not in text)
            assert passes == valid if usual else passes <= valid, (schema, text)


def random_regex(rng, depth=2):
    def piece():
        if rng.random() < 0.08:
            return rng.choice("^$")
        atom = rng.choice(["a", "b", "é", ".", r"\d", r"\S", r"\W", "[^a]", "[a-é]", r"[\x61 -]"])
        if depth and rng.random() < 0.3:
            atom = f"{rng.choice(['(', '(?:'])}{random_regex(rng, depth - 1)})"
        return atom + rng.choice(["", "", "", "*", "+", "?", "{2}", "{1,2}?", "{,2}", "{2,}"])

    return "|".join(
        "".join(piece() for _ in range(rng.randint(1, 3))) for _ in range(rng.choice([1, 1, 2]))
    )


def test_regexes_match_what_re_matches(masks):
    rng = random.Random(2)
    regexes = [random_regex(rng) for _ in range(150)]
    regexes += ["^(?!a)(?=.*b).+$", "a{|b}", r"(?P<x>\u00e9)\ 1"]
    texts = ["".join(t) for n in range(1, 4) for t in itertools.product("abé1 ", repeat=n)]
    quoted = [json.dumps(text, ensure_ascii=False) for text in texts]
    whole = masks({"regex": regex, "texts": texts} for regex in regexes)
    inside = masks({"schema": {"pattern": regex}, "texts": quoted} for regex in regexes)
    for regex, as_regex, as_pattern in zip(regexes, whole, inside, strict=True):
        oracle = re.compile(regex, re.ASCII)
        assert "no output" in as_regex.get("error", "no output")
        passes = as_regex.get("passes", [False] * len(texts))
        assert passes == [bool(oracle.fullmatch(text)) for text in texts], regex
        assert as_pattern["passes"] == [bool(oracle.search(text)) for text in texts], regex


def format_of(schema):
    return {"type": "json_schema", "json_schema": {"name": "case", "schema": schema}}


@pytest.fixture(scope="module")
def schema_requests(tiny_llama):
    # A random model needs some urging to close what it opens.
    tokenizer = Tokenizer.from_file(str(tiny_llama / "tokenizer.json"))
    bias = {tokenizer.token_to_id(character): 4 for character in '"]},@.'}
    common = {"prompt": "Hello", "max_tokens": 150, "temperature": 1, "logit_bias": bias}
    return [
        {**common, "n": 8, "seed": seed, "logprobs": 0, "response_format": format_of(schema)}
        for seed, (schema, _) in enumerate(CASES.values())
    ]


@pytest.fixture(scope="module")
def plain_run(paceline, tiny_llama, schema_requests):
    return run_batch(paceline, tiny_llama, schema_requests, *ONE_THREAD, "--draft", "none")


def test_every_finished_reply_validates(plain_run):
    for (name, (schema, _)), line in zip(CASES.items(), plain_run.lines, strict=True):
        finished = [c["text"] for c in line["choices"] if c["finish_reason"] == "stop"]
        assert finished, name
        for text in finished:
            assert is_valid(schema, json.loads(text)), (name, text)


def test_drafting_changes_no_bit(paceline, tiny_llama, schema_requests, plain_run):
    flags = ("--draft-tokens", "4", "--steps-per-schedule", "4", "--max-seqs", "3")
    lines, stats = run_batch(paceline, tiny_llama, schema_requests, *ONE_THREAD, *flags)
    assert [line["choices"] for line in lines] == [line["choices"] for line in plain_run.lines]
    assert stats["accepted_tokens"] > 0


def test_forced_tokens_take_no_steps_of_their_own(paceline, tiny_llama):
    text = "0123456789#%&()*+/<=>[]{}"
    request = {"prompt": "Hello", "guided_choice": [text], "draft_tokens": 32}
    [line], stats = run_batch(paceline, tiny_llama, [request], *ONE_THREAD)
    assert (line["choices"][0]["text"], stats["steps"]) == (text, 1)


def test_every_spelling_of_a_constraint_is_enforced(paceline, tiny_llama):
    cases = [
        ({"response_format": {"type": "json_object"}}, r"\{.*"),
        ({"structured_outputs": {"json_object": True}}, r"\{.*"),
        ({"structured_outputs": {"json": of(bool)}}, "true|false"),
        ({"structured_outputs": {"regex": r"\d{3}é"}}, r"\d{3}é"),
        ({"structured_outputs": {"choice": ["yes", "yes!", "no"]}}, "yes!?|no"),
        ({"guided_json": json.dumps(of(bool))}, "true|false"),
        ({"guided_regex": "[ab]{4}"}, "[ab]{4}"),
        ({"guided_choice": ["a.b", "日本"]}, r"a\.b|日本"),
    ]
    requests = [{"prompt": "Hello", "max_tokens": 12, "seed": 1, **fields} for fields, _ in cases]
    requests.insert(0, {"prompt": "Hello", "response_format": format_of({"type": "str"})})
    (refused, *lines), _ = run_batch(paceline, tiny_llama, requests, *ONE_THREAD, status=1)
    assert "'type' at '#' must be" in refused["error"]["message"]
    for (_, expected), line in zip(cases, lines, strict=True):
        assert re.fullmatch(expected, line["choices"][0]["text"])
