"""Holds structured output to the jsonschema package and to Python's re."""

import ast
import decimal
import itertools
import json
import math
import random
import re

import jsonschema
import pytest
from tokenizers import Tokenizer

from commands import from_jsonl, run, run_batch, to_jsonl
from schema_cases import CASES, of, random_schema

ONE_THREAD = ("--threads", "1")


def is_valid(schema, value):
    latest = jsonschema.Draft202012Validator
    validator = jsonschema.validators.validator_for(schema, latest)
    errors = validator(schema, format_checker=latest.FORMAT_CHECKER).iter_errors(value)
    return all(is_rounding_error(error) for error in errors)


def is_rounding_error(error):
    """jsonschema divides doubles, and so finds that 0.07 is no multiple of 0.01."""
    if error.validator != "multipleOf":
        return False
    return decimal.Decimal(str(error.instance)) % decimal.Decimal(str(error.validator_value)) == 0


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


def test_random_schemas_give_only_valid_answers(masks):
    rng = random.Random(3)
    schemas = [random_schema(rng) for _ in range(400)]
    values = [None, True, 0, 1, 3, 2.5, "", "a", "ab", [], [1], [1, 1], {}, {"a": 1}, {"b": "a"}]
    texts = [json.dumps(value) for value in values]
    answers = masks({"schema": schema, "texts": texts, "samples": 8} for schema in schemas)
    assert sum("error" not in answer for answer in answers) > 250
    for schema, answer in zip(schemas, answers, strict=True):
        assert "no output" in answer.get("error", "no output"), schema
        passing = itertools.compress(texts, answer.get("passes", []))
        for text in [*answer.get("samples", []), *passing]:
            assert is_valid(schema, json.loads(text)), (schema, text)


def test_real_schemas_are_accepted_and_give_only_valid_answers(masks, shared_data):
    schemas = [line["schema"] for line in from_jsonl((shared_data / "schemas.jsonl").read_text())]
    answers = masks({"schema": schema, "samples": 2} for schema in schemas)
    assert [answer["error"] for answer in answers if "error" in answer] == []
    assert sum(len(answer["samples"]) for answer in answers) > len(schemas)
    for schema, answer in zip(schemas, answers, strict=True):
        for text in answer["samples"]:
            assert is_valid(schema, json.loads(text)), (schema, text)


def test_python_reads_keyword_arguments_as_valid_objects(masks):
    class JsonConstants(ast.NodeTransformer):
        def visit_Name(self, node):
            return node if node.id == "f" else ast.Constant(json.loads(node.id))

    schemas = [CASES[name][0] for name in ["person", "tree", "tagged", "conditional", "zod lazy"]]
    tags = [{"type": "json_schema", "style": "python", "json_schema": each} for each in schemas]
    for schema, answer in zip(schemas, masks({"tag": t, "samples": 40} for t in tags), strict=True):
        # Python has no \/, and does not join surrogates.
        texts = [text for text in answer["samples"] if not re.search(r"\\(/|u[dD])", text)]
        assert len(texts) >= 10
        for text in texts:
            call = JsonConstants().visit(ast.parse(f"f({text})", mode="eval")).body
            assert is_valid(schema, {k.arg: ast.literal_eval(k.value) for k in call.keywords}), text


def test_multiples_are_exact_as_decimals(masks):
    texts = [str(decimal.Decimal(n) / 1000) for n in range(-60, 1300, 5)] + ["300", "7200", "7260"]
    steps = [0.01, 0.05, 0.015, 0.3, 1.025, 3, 100, 3600]
    answers = masks({"schema": {"multipleOf": step}, "texts": texts} for step in steps)
    for step, answer in zip(steps, answers, strict=True):
        exact = [decimal.Decimal(text) % decimal.Decimal(str(step)) == 0 for text in texts]
        assert answer["passes"] == exact, step


def test_keywords_of_older_drafts_and_of_openapi(masks):
    cases = [
        ({"minimum": 1, "exclusiveMinimum": True}, "2", "1"),
        ({"maximum": 1, "exclusiveMaximum": False}, "1", "2"),
        ({"properties": {"a": {"required": True}}}, '{"a":1}', "{}"),
        ({"type": "string", "nullable": True}, "null", "1"),
        ({"dependencies": {"a": ["b"]}}, '{"a":1,"b":2}', '{"a":1}'),
        ({"$ref": "#n", "definitions": {"a": {"id": "#n", "type": "null"}}}, "null", "1"),
    ]
    answers = masks({"schema": schema, "texts": texts} for schema, *texts in cases)
    assert [answer["passes"] for answer in answers] == [[True, False]] * len(cases)


def test_unicode_properties(masks):
    texts = ["Zoë", "Ωμ", "日本", "a1", "٣", "😀"]
    cases = {
        r"\p{L}+": texts[:3],
        r"\p{Uppercase_Letter}\p{Ll}+": texts[:2],
        r"[\p{Script=Han}\pN]+": ["日本", "٣"],
        r"\P{L}": ["٣", "😀"],
        r"[\ud83d\ude00-\ud83d\ude4f\ud800]": ["😀"],
    }
    answers = masks({"regex": regex, "texts": texts} for regex in cases)
    for wanted, answer in zip(cases.values(), answers, strict=True):
        assert list(itertools.compress(texts, answer["passes"])) == wanted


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
            return rng.choice(["^", "$", r"\b", r"\B"])
        if depth and rng.random() < 0.1:
            return f"{rng.choice(['(?=', '(?!'])}{random_regex(rng, 0)})"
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


def test_a_thinking_budget_is_exact_and_drafting_changes_no_bit(paceline, tiny_llama):
    common = {"prompt": "<think>\n", "max_tokens": 40, "seed": 1, "ignore_eos": True, "logprobs": 0}
    requests = [common] + [{**common, "thinking_token_budget": budget} for budget in (0, 7)]
    (free, *lines), _ = run_batch(paceline, tiny_llama, requests, *ONE_THREAD, "--draft", "none")
    for budget, line in zip((0, 7), lines, strict=True):
        tokens = line["choices"][0]["logprobs"]["tokens"]
        assert tokens[:budget] == free["choices"][0]["logprobs"]["tokens"][:budget]
        assert "".join(tokens[budget:]).startswith("</think>")
    flags = ("--draft-tokens", "4", "--steps-per-schedule", "4")
    drafted, stats = run_batch(paceline, tiny_llama, requests[1:], *ONE_THREAD, *flags)
    assert [line["choices"] for line in drafted] == [line["choices"] for line in lines]
    assert stats["accepted_tokens"] > 0


def test_a_prefilled_answer_is_continued_under_the_schema(paceline, tiny_llama):
    schema = {"required": ["city"], "properties": {"city": {"enum": ["Madrid", "Oslo"]}}}
    messages = [{"role": "user", "content": "?"}, {"role": "assistant", "content": '{"city": "O'}]
    request = {"messages": messages, "continue_final_message": True, "stop": ["l"]}
    request |= {"response_format": format_of(schema)}
    [line], _ = run_batch(paceline, tiny_llama, [request], *ONE_THREAD)
    [choice] = line["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == ('slo"}', "stop")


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
