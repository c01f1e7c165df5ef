"""The Python package gives what the command, the server and the oracles give."""

import argparse
import asyncio
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from commands import run, run_batch
from paceline import (
    LLM,
    BeamSearchParams,
    EngineArgs,
    LLMEngine,
    SamplingParams,
    StructuredOutputsParams,
    Tokenizer,
    __version__,
)
from served import COMPLETIONS, HELLO
from server_process import ServerProcess

PROMPTS = ["The quick brown", "", "Hello there! é€😀", "One engine serves many requests"]
SEEDED = {"max_tokens": 24, "temperature": 0.9, "top_p": 0.9, "seed": 7, "ignore_eos": True}
GREEDY = SamplingParams(temperature=0, max_tokens=12, ignore_eos=True)


@pytest.fixture(scope="module")
def llm(tiny_llama):
    with LLM(tiny_llama, threads=1) as loaded:
        yield loaded


@pytest.fixture(scope="module")
def exact_llm(tiny_llama):
    with LLM(tiny_llama, threads=1, dtype="float32", kv_type="f32") as loaded:
        yield loaded


def tokens(results):
    return [[choice.token_ids for choice in result.outputs] for result in results]


def test_the_package_has_the_commands_version(paceline):
    assert run(paceline, "--version").stdout.split()[-1] == __version__


def test_a_seeded_request_gives_the_tokens_of_batch_and_the_server(paceline, tiny_llama, llm):
    body = {"prompt": PROMPTS[0], "return_token_ids": True, **SEEDED}
    (line,) = run_batch(paceline, tiny_llama, [body]).lines
    with ServerProcess(paceline, tiny_llama) as server:
        served = server.json(COMPLETIONS, body)
    (result,) = llm.generate(PROMPTS[0], SamplingParams(**SEEDED))
    assert len(result.outputs[0].token_ids) == 24
    assert result.outputs[0].token_ids == line["choices"][0]["token_ids"]
    assert result.outputs[0].token_ids == served["choices"][0]["token_ids"]
    assert (result.prompt, result.seed, result.finished) == (PROMPTS[0], 7, True)
    assert result.prompt_token_ids == line["prompt_token_ids"]


def test_every_field_means_what_it_does_in_batch(paceline, tiny_llama, llm):
    cases = [
        {"n": 3, "temperature": 1.2, "top_k": 20, "top_k_ties": "exact", "min_p": 0.01},
        {"repetition_penalty": 1.5, "presence_penalty": 1, "frequency_penalty": -0.5},
        {"logit_bias": {2: 9, 40: 5}, "min_tokens": 5, "no_repeat_ngram_size": 2},
        {"stop": ["e", "a"], "include_stop_str_in_output": True},
        {"stop_token_ids": list(range(100, 160)), "draft_tokens": 3, "cache_salt": "s"},
        {"num_beams": 4, "n": 2, "num_beam_groups": 2, "diversity_penalty": 1.0},
        {"num_beams": 3, "length_penalty": 0.5, "early_stopping": "never"},
        {"structured_outputs": {"regex": "[a-f]{3,9}"}},
        {"max_tokens": None, "ignore_eos": True},
    ]
    cases = [{"seed": 3, "max_tokens": 30} | case for case in cases]
    bodies = [{"prompt": "The fox", "return_token_ids": True} | case for case in cases]
    results = llm.generate(["The fox"] * len(cases), [SamplingParams(**case) for case in cases])
    for result, line in zip(results, run_batch(paceline, tiny_llama, bodies).lines, strict=True):
        for choice, wanted in zip(result.outputs, line["choices"], strict=True):
            for name in ("index", "text", "token_ids", "finish_reason", "finish_detail"):
                assert getattr(choice, name) == wanted[name]
            assert choice.score == wanted.get("score")


def test_a_prompt_may_take_any_form(llm):
    ids = llm.get_tokenizer().encode("The fox")
    wanted = tokens(llm.generate("The fox", GREEDY))
    forms = [{"prompt": "The fox"}, {"prompt_token_ids": ids, "cache_salt": "a"}, ids, tuple(ids)]
    forms += [np.array(ids), torch.tensor(ids), [np.int64(token) for token in ids]]
    for form in forms:
        assert tokens(llm.generate(form, GREEDY)) == wanted
    assert tokens(llm.generate(iter(forms), GREEDY)) == wanted * len(forms)
    assert tokens(llm.generate(np.array(["The fox"] * 150), GREEDY)) == wanted * 150
    assert llm.generate([]) == []


def test_chat_and_the_tokenizer_agree_with_transformers(llm, tiny_llama):
    oracle = AutoTokenizer.from_pretrained(tiny_llama)
    ids = oracle.apply_chat_template(HELLO, add_generation_prompt=True, return_dict=False)
    text = oracle.apply_chat_template(HELLO, add_generation_prompt=True, tokenize=False)
    (result,) = llm.chat(HELLO, GREEDY)
    assert (result.prompt_token_ids, result.prompt) == (ids, text)
    assert tokens(llm.chat([HELLO, HELLO], GREEDY)) == tokens(llm.generate([ids, HELLO], GREEDY))

    for tokenizer in (llm.get_tokenizer(), Tokenizer(tiny_llama)):
        assert tokenizer.apply_chat_template(HELLO, add_generation_prompt=True) == ids
        assert tokenizer.apply_chat_template(HELLO, tokenize=False) == text
        assert (tokenizer.eos_token_id, tokenizer.vocab_size) == (oracle.eos_token_id, len(oracle))
        for prompt in [*PROMPTS, "a\0b<|im_end|>"]:
            assert tokenizer.encode(prompt) == oracle.encode(prompt)
            assert tokenizer.decode(tokenizer.encode(prompt, add_special_tokens=False)) == prompt


def test_a_required_tool_call_is_read(long_llama):
    colour = {"type": "object", "properties": {"colour": {"enum": ["red", "blue"]}}}
    schema = colour | {"required": ["colour"], "additionalProperties": False}
    tools = [{"type": "function", "function": {"name": "paint", "parameters": schema}}]
    with LLM(long_llama, threads=1) as llm:
        params = SamplingParams(max_tokens=200, seed=1)
        (result,) = llm.chat(HELLO, params, tools=tools, tool_choice="required")
    call = result.outputs[0].tool_calls[0]
    assert call.name == "paint"
    jsonschema.validate(json.loads(call.arguments), schema)


def test_structured_outputs_take_vllms_form(llm):
    params = SamplingParams(structured_outputs=StructuredOutputsParams(choice=["yes", "no"]))
    assert llm.generate("Well?", params)[0].outputs[0].text in ("yes", "no")
    assert pickle.loads(pickle.dumps(params)) == params


def test_logprobs_are_those_of_transformers(exact_llm, tiny_llama):
    params = SamplingParams(**SEEDED, logprobs=2, prompt_logprobs=1)
    (result,) = exact_llm.chat(HELLO, params)
    (choice,) = result.outputs
    ids = result.prompt_token_ids + choice.token_ids
    with torch.no_grad():
        logits = AutoModelForCausalLM.from_pretrained(tiny_llama)(torch.tensor([ids])).logits[0]
    rows = logits.log_softmax(-1)

    first, *positions = result.prompt_logprobs + choice.logprobs
    assert first is None
    for token, position, row in zip(ids[1:], positions, rows[:-1], strict=True):
        assert next(iter(position)) == token
        assert int(row.argmax()) in position
        for other, entry in position.items():
            assert entry.logprob == pytest.approx(float(row[other]), abs=1e-3)
            assert entry.rank in (None, int((row >= row[other]).sum()))
    assert choice.cumulative_logprob == pytest.approx(choice.score, abs=1e-3)


def test_beam_search_gives_the_beams_of_transformers(exact_llm, tiny_llama):
    (output,) = exact_llm.beam_search([{"prompt": "The fox"}], BeamSearchParams(3, max_tokens=8))
    wanted = AutoModelForCausalLM.from_pretrained(tiny_llama).generate(
        torch.tensor([exact_llm.get_tokenizer().encode("The fox")]),
        num_beams=3,
        num_return_sequences=3,
        max_new_tokens=8,
        output_scores=True,
        return_dict_in_generate=True,
    )
    assert [beam.tokens for beam in output.sequences] == wanted.sequences.tolist()
    for beam, score in zip(output.sequences, wanted.sequences_scores.tolist(), strict=True):
        assert (beam.score, beam.cum_logprob / 8) == pytest.approx((score, score), abs=1e-3)
        assert beam.text.startswith("The fox")


def read_sync(stream):
    return list(stream)


def read_async(stream):
    async def read():
        return [item async for item in stream]

    return asyncio.run(read())


def assert_pieces_add_up(pieces, result):
    for choice in result.outputs:
        own = [piece for piece in pieces if piece.index == choice.index]
        assert "".join(piece.text for piece in own) == choice.text
        assert [token for piece in own for token in piece.token_ids] == choice.token_ids
        assert [entry for piece in own for entry in piece.logprobs] == choice.logprobs
        assert [piece.finish_detail for piece in own if piece.finish_detail] == ["max_tokens"]


@pytest.mark.parametrize("read", [read_sync, read_async])
def test_streams_add_up_to_the_result(llm, read):
    params = SamplingParams(**SEEDED, n=2, logprobs=1)
    prompts = [*PROMPTS, HELLO] * 20
    wanted = llm.generate(prompts, params)

    stream = llm.stream(HELLO, params)
    assert_pieces_add_up(read(stream), wanted[-1])
    assert stream.result().outputs == wanted[-1].outputs

    many = llm.stream_many(prompts, params)
    pairs = read(many)
    for place, result in enumerate(wanted):
        assert_pieces_add_up([piece for index, piece in pairs if index == place], result)
    assert tokens(many.results()) == tokens(wanted)
    assert read(many) == read(llm.stream_many([])) == []


def test_threads_and_tasks_share_one_engine(llm):
    params = [SamplingParams(**SEEDED | {"seed": seed}) for seed in range(200)]
    wanted = [result.outputs[0].text for result in llm.generate(["The"] * 200, params)]

    async def text(one):
        return "".join([piece.text async for piece in llm.stream("The", one)])

    async def texts():
        return await asyncio.gather(*map(text, params))

    assert asyncio.run(texts()) == wanted
    with ThreadPoolExecutor(8) as pool:
        streamed = pool.map(lambda one: "".join(p.text for p in llm.stream("The", one)), params)
        assert list(streamed) == wanted


def test_stepping_gives_growing_outputs_and_the_same_tokens(llm, tiny_llama):
    parser = EngineArgs.add_cli_args(argparse.ArgumentParser())
    flags = ["--model", str(tiny_llama), "--threads=1", "--no-prefix-cache", "--kv-memory=1MiB"]
    engine = LLMEngine.from_engine_args(EngineArgs.from_cli_args(parser.parse_args(flags)))
    params = SamplingParams(**SEEDED, logprobs=0)
    waiting, seen = list(PROMPTS), {prompt: [] for prompt in PROMPTS}
    while waiting or engine.has_unfinished_requests():
        if waiting:
            engine.add_request(waiting[0], waiting.pop(0), params)
        for output in engine.step():
            seen[output.request_id].append(output)

    for prompt, result in zip(PROMPTS, llm.generate(PROMPTS, params), strict=True):
        *partial, last = seen[prompt]
        assert last.finished
        assert last.outputs == result.outputs
        lengths = [len(output.outputs[0].token_ids) for output in seen[prompt]]
        assert len(lengths) > 2
        assert lengths == sorted(set(lengths))
        for output in partial:
            assert not output.finished
            assert last.outputs[0].text.startswith(output.outputs[0].text)
    assert engine.stats().steps < 24 + len(PROMPTS)

    engine.add_request("a", "The", params)
    with pytest.raises(ValueError, match="request_id 'a'"):
        engine.add_request("a", "The", params)
    engine.step()
    engine.abort_request(["a", "unknown"])
    (aborted,) = engine.step()
    assert (aborted.outputs[0].finish_detail, aborted.finished) == ("cancelled", True)
    assert (engine.get_num_unfinished_requests(), engine.step()) == (0, [])


def test_metrics_tell_timings_acceptance_and_cache_hits(tiny_llama):
    with LLM(tiny_llama, draft=tiny_llama, draft_tokens=3, threads=1) as llm:
        first, second = (llm.generate([5] * 70, GREEDY)[0] for _ in range(2))
        assert 0 < first.metrics.first_token_seconds <= first.metrics.seconds
        assert 0 < first.metrics.acceptance_rate <= 1
        assert (first.num_cached_tokens, second.num_cached_tokens) == (0, 64)
        accepted = first.metrics.accepted_draft_tokens + second.metrics.accepted_draft_tokens
        assert llm.stats().accepted_tokens == accepted


def test_a_right_prediction_is_drafted_and_changes_no_token(smollm_135m):
    settings = {"temperature": 0, "max_tokens": 16, "draft_tokens": 4}
    with LLM(smollm_135m, threads=1) as llm:
        (plain,) = llm.generate("Paris is", SamplingParams(**settings, cache_salt="apart"))
        params = SamplingParams(**settings, prediction=plain.outputs[0].text)
        (predicted,) = llm.generate("Paris is", params)
    assert predicted.outputs == plain.outputs
    assert predicted.metrics.accepted_draft_tokens >= plain.metrics.accepted_draft_tokens + 6


def test_vllms_options_and_defaults_work(tiny_llama):
    options = {"max_num_seqs": 2, "enable_prefix_caching": False, "gpu_memory_utilization": 0.4}

    def answers(seed):
        with LLM(model=str(tiny_llama), seed=seed, max_model_len=64, **options) as llm:
            assert llm.max_model_len == 64
            params = llm.get_default_sampling_params()
            params.ignore_eos = True
            return tokens(llm.generate(prompts=["The", "The"], sampling_params=params))

    first, second = answers(0)
    assert len(first[0]) == 16
    assert first != second
    assert answers(0) == [first, second] != answers(1)


def test_the_progress_bar_goes_to_standard_error(llm, capsys, monkeypatch):
    llm.generate(PROMPTS, GREEDY, use_tqdm=False)
    assert capsys.readouterr() == ("", "")
    llm.generate(PROMPTS, GREEDY)
    shown = capsys.readouterr()
    assert (shown.out, shown.err.count("\n"), "\r" in shown.err) == ("", 1, False)
    assert "4/4" in shown.err
    assert "48 tokens" in shown.err

    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    llm.generate(PROMPTS, GREEDY)
    assert capsys.readouterr().err.count("\r") >= 2


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


BAD_PARAMS = {
    "temperature": [-1, "hot", float("nan"), object()],
    "top_p": [1.5],
    "n": [0, 1.5, True, 2**70],
    "max_tokens": [-2, "9"],
    "seed": [2**64, "1"],
    "stop": ["", [""], 3, b"x", "\ud800"],
    "stop_token_ids": [[-1], ["a"], 3],
    "logit_bias": [[1], {"a": 1}, {1: 101}],
    "logprobs": [21, "2"],
    "prompt_logprobs": [-1],
    "ignore_eos": ["yes"],
    "top_k_ties": ["all"],
    "num_beams": [65],
    "structured_outputs": ["json", StructuredOutputsParams(json={"enum": nested(100_000)})],
    "prediction": [3, ["a"]],
    "best_of": [2],
}


@pytest.mark.parametrize("name", BAD_PARAMS)
def test_a_wrong_parameter_is_named_at_once(name):
    for value in BAD_PARAMS[name]:
        with pytest.raises((TypeError, ValueError), match=rf"\b{name}\b"):
            SamplingParams(**{name: value})


BAD_OPTIONS = {
    "weights": ["q3", 8],
    "dtype": ["int3", []],
    "kv_memory": ["much", -1, True],
    "kv_tokens": [0],
    "threads": [-1, "2", 1.5],
    "max_model_len": [0, 10**6],
    "draft": ["", 3, [3], ["none", "lookup"]],
    "device": ["tpu"],
    "isa": ["mmx"],
    "seed": ["1"],
    "tensor_parallel_size": [2],
    "own_thread": [False],
    "treads": [1],
}


@pytest.mark.parametrize("name", BAD_OPTIONS)
def test_a_wrong_option_is_named(name, tiny_llama):
    for value in BAD_OPTIONS[name]:
        with pytest.raises((TypeError, ValueError), match=name.replace("_", "[_-]")):
            LLM(tiny_llama, **{name: value})


def test_a_wrong_argument_is_named_and_harms_nothing(llm, tmp_path):
    late = SamplingParams()
    late.top_p = 2
    deep = SamplingParams(structured_outputs=StructuredOutputsParams(json="[" * 100_000))
    tokenizer = llm.get_tokenizer()
    calls = [
        ("model", lambda: LLM(None)),
        ("model", lambda: LLM("a\0b")),
        (tmp_path.name, lambda: LLM(tmp_path)),
        ("prompts", lambda: llm.generate(None)),
        ("prompts", lambda: llm.generate(b"a\xff\xe2")),
        (r"prompts\[1\]", lambda: llm.generate(["a", None])),
        (r"prompts\[70\].*too long", lambda: llm.generate(["a"] * 70 + [[5] * 600])),
        ("token id 9999", lambda: llm.generate([9999])),
        ("prompt", lambda: llm.generate([["a"]])),
        ("prompt", lambda: llm.generate("a\udcff")),
        ("prompt", lambda: llm.generate({})),
        ("not both", lambda: llm.generate({"prompt": "a", "prompt_token_ids": [1]})),
        ("multi_modal_data", lambda: llm.generate({"prompt": "a", "multi_modal_data": 1})),
        ("sampling_params", lambda: llm.generate("a", {"n": 1})),
        ("sampling_params has 1", lambda: llm.generate(["a", "b"], [GREEDY])),
        ("sampling_params", lambda: llm.stream("a", [GREEDY])),
        ("prompt", lambda: llm.stream(["a", "b"])),
        ("top_p", lambda: llm.generate("a", late)),
        ("schema", lambda: llm.generate("a", deep)),
        ("messages", lambda: llm.chat("Hello")),
        ("messages", lambda: llm.chat([])),
        ("role", lambda: llm.chat([{"role": "usr", "content": "a"}])),
        ("content", lambda: llm.chat([{"role": "user"}])),
        ("params", lambda: llm.beam_search("a", GREEDY)),
        ("beam_width", lambda: BeamSearchParams(0, 8)),
        ("text", lambda: tokenizer.encode(b"a")),
        ("text", lambda: tokenizer.encode("\ud800", add_special_tokens=False)),
        ("token_ids", lambda: tokenizer.decode([-1])),
        ("token_ids", lambda: tokenizer.decode(["a"])),
    ]
    wanted = tokens(llm.generate("a", GREEDY))
    for words, call in calls:
        with pytest.raises((TypeError, ValueError), match=words):
            call()
    assert tokens(llm.generate("a", GREEDY)) == wanted
