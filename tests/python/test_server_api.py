"""What the server's routes answer, through the `openai` package wherever it has the call."""

import asyncio
import json

import openai
import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter
from transformers import AutoTokenizer

from commands import run_batch
from served import CHAT, COMPLETIONS, HELLO, RESPONSES, client_of, join_chunks, stream
from server_process import ServerProcess

SAMPLED = {"max_tokens": 24, "seed": 7, "ignore_eos": True, "return_token_ids": True}


@pytest.fixture(scope="module")
def server(paceline, tiny_llama):
    with ServerProcess(paceline, tiny_llama, "--threads", 1) as server:
        yield server


@pytest.fixture(scope="module")
def client(server):
    return client_of(server)


@pytest.fixture(scope="module")
def tokenizer(tiny_llama):
    return AutoTokenizer.from_pretrained(tiny_llama)


BODIES = {
    "chat": {"messages": HELLO},
    "chat logprobs": {"messages": HELLO, "n": 3, "logprobs": True, "top_logprobs": 2},
    "chat beams": {"messages": HELLO, "num_beams": 4, "n": 2},
    "chat of no tokens": {"messages": HELLO, "max_tokens": 0},
    "text": {"prompt": "The quick", "stop": ["e", "th"]},
    "logprobs": {"prompt": "The quick", "n": 2, "logprobs": 3},
    "echo": {"prompt": "The quick", "echo": True, "n": 2},
    "echo of ids": {"prompt": [40, 41, 42], "echo": True},
    "echo with logprobs": {"prompt": "The quick", "echo": True, "logprobs": 1},
    "score": {"prompt": "The quick", "echo": True, "logprobs": 0, "max_tokens": 0},
    "drafts": {"prompt": "fox " * 20, "temperature": 0, "draft_tokens": 4, "logprobs": 1},
}


@pytest.fixture(scope="module")
def batch_results(paceline, tiny_llama):
    bodies = [SAMPLED | body for body in BODIES.values()]
    lines = run_batch(paceline, tiny_llama, bodies, "--threads", 1).lines
    return dict(zip(BODIES, lines, strict=True))


@pytest.mark.parametrize("name", BODIES)
def test_answers_equal_those_of_batch_streamed_or_not(server, batch_results, name):
    body, expected = SAMPLED | BODIES[name], batch_results[name]
    path = CHAT if "messages" in body else COMPLETIONS
    whole = server.json(path, body)
    for key in ("object", "choices", "seed", "prompt_token_ids"):
        assert whole[key] == expected[key]

    events = stream(server, path, body)
    joined = [{"token_ids": []} | choice for choice in join_chunks(events)]
    assert joined == expected["choices"]
    assert (events[-2]["seed"], events[-2]["prompt_token_ids"]) == (7, whole["prompt_token_ids"])
    assert len({chunk["id"] for chunk in events[:-1]} | {whole["id"]}) == 2


def test_bodies_pass_the_strict_types_of_openai(server):
    chat = SAMPLED | BODIES["chat logprobs"] | {"stream_options": {"include_usage": True}}
    ChatCompletion.model_validate(server.json(CHAT, chat))
    Completion.model_validate(server.json(COMPLETIONS, SAMPLED | {"prompt": ["a", "b"]}))
    for chunk in stream(server, CHAT, chat)[:-1]:
        ChatCompletionChunk.model_validate(chunk)

    call = {"input": "Hi", "max_output_tokens": 8, "top_logprobs": 2, "metadata": {"a": "b"}}
    assert Response.model_validate(server.json(RESPONSES, call)).metadata == {"a": "b"}
    event_type = TypeAdapter(ResponseStreamEvent)
    for event in stream(server, RESPONSES, call):
        event_type.validate_python(event)


def test_the_client_works_sync_async_and_streamed(server, client):
    call = {"model": "any", "messages": HELLO, "max_tokens": 16, "seed": 3}
    text = client.chat.completions.create(**call).choices[0].message.content
    assert text
    with client.chat.completions.stream(**call) as events:
        assert "".join(event.delta for event in events if event.type == "content.delta") == text

    async def streamed(client):
        chunks = await client.chat.completions.create(**call, stream=True)
        return "".join([chunk.choices[0].delta.content or "" async for chunk in chunks])

    async def several():
        async with client_of(server, openai.AsyncOpenAI) as client:
            whole = await client.chat.completions.create(**call)
            texts = await asyncio.gather(*(streamed(client) for _ in range(4)))
            return [whole.choices[0].message.content, *texts]

    assert asyncio.run(several()) == [text] * 5


@pytest.mark.parametrize(("path", "name"), [(CHAT, "chat"), (COMPLETIONS, "logprobs")])
def test_usage_is_a_last_chunk_of_its_own_only_when_asked_for(server, path, name):
    body = SAMPLED | BODIES[name] | {"draft_tokens": 0}
    *chunks, last, done = stream(server, path, body | {"stream_options": {"include_usage": True}})
    assert (last["choices"], done) == ([], "[DONE]")
    assert last["usage"]["total_tokens"] == server.json(path, body)["usage"]["total_tokens"]
    assert all(chunk["choices"] and chunk["usage"] is None for chunk in chunks)
    assert all(
        chunk["choices"] and "usage" not in chunk for chunk in stream(server, path, body)[:-1]
    )


@pytest.mark.parametrize("prompts", [["The fox", "", "A dog runs"], [[40, 41], [42]], ["a", [40]]])
@pytest.mark.parametrize("extra", [{}, {"echo": True}, {"echo": True, "logprobs": 1}])
def test_a_list_of_prompts_is_answered_as_each_is_alone(server, prompts, extra):
    body = SAMPLED | {"n": 2} | extra
    alone = [server.json(COMPLETIONS, body | {"prompt": prompt}) for prompt in prompts]
    expected = [
        choice | {"index": 2 * i + j, "seed": 7, "prompt_token_ids": one["prompt_token_ids"]}
        for i, one in enumerate(alone)
        for j, choice in enumerate(one["choices"])
    ]
    together = server.json(COMPLETIONS, body | {"prompt": prompts})
    assert together["choices"] == expected
    assert together["usage"]["total_tokens"] == sum(one["usage"]["total_tokens"] for one in alone)
    assert join_chunks(stream(server, COMPLETIONS, body | {"prompt": prompts})) == expected


def test_unseeded_copies_of_a_prompt_differ_and_can_be_replayed(server):
    body = SAMPLED | {"prompt": ["fox"] * 2, "seed": None}
    first, second = server.json(COMPLETIONS, body)["choices"]
    assert first["token_ids"] != second["token_ids"]
    again = server.json(COMPLETIONS, body | {"prompt": "fox", "seed": second["seed"]})
    assert again["choices"][0]["token_ids"] == second["token_ids"]


def test_a_stream_marks_the_tokens_that_were_drafted(server):
    options = {"include_usage": True, "include_drafted": True}
    body = {"prompt": "x", "logit_bias": {"50": 100}, "draft_tokens": 3, "cache_salt": "marks"}
    events = stream(server, COMPLETIONS, SAMPLED | body | {"stream_options": options})
    drafted = join_chunks(events)[0]["drafted"]
    accepted = events[-2]["usage"]["completion_tokens_details"]["accepted_prediction_tokens"]
    assert len(drafted) == 24
    assert sum(drafted) == accepted > 0
    # A step's guesses come first, and then a token of the model's own.
    assert "".join("-d"[mark] for mark in drafted).count("ddd-") >= 3
    assert not drafted[0]


def test_nulls_count_as_absent(server):
    names = "temperature stop tools model stream stream_options n logprobs text instructions"
    nulls = dict.fromkeys(names.split())
    chat = SAMPLED | {"messages": HELLO}
    assert server.json(CHAT, chat | nulls)["choices"] == server.json(CHAT, chat)["choices"]
    call = SAMPLED | {"input": "Hi"}
    assert (
        server.json(RESPONSES, call | nulls)["token_ids"]
        == server.json(RESPONSES, call)["token_ids"]
    )


TOOL_HISTORY = [
    {"role": "user", "content": "Add"},
    {"type": "reasoning", "id": "rs_1", "summary": []},
    {"type": "function_call", "call_id": "c", "name": "add", "arguments": '{"x":1}'},
    {"type": "function_call_output", "call_id": "c", "output": "2"},
]


@pytest.mark.parametrize(
    ("given", "turns"),
    [
        ("Hi", [("user", "Hi")]),
        ([{"role": "developer", "content": "Hi"}], [("system", "Hi")]),
        (
            [
                {
                    "type": "message",
                    "role": "user",
                    "content": [{"type": "input_text", "text": "A"}],
                },
                {"role": "assistant", "content": [{"type": "output_text", "text": "B"}] * 2},
                {"role": "user", "content": "C"},
            ],
            [("user", "A"), ("assistant", "B\nB"), ("user", "C")],
        ),
        (TOOL_HISTORY, [("user", "Add"), ("assistant", ""), ("tool", "2")]),
    ],
)
def test_a_response_equals_the_same_chat(client, tokenizer, given, turns):
    messages = [{"role": role, "content": text} for role, text in [("system", "Be brief"), *turns]]
    extra = {"seed": 5, "ignore_eos": True, "return_token_ids": True, "tool_prompt": False}
    chat = client.chat.completions.create(
        model="m", messages=messages, max_tokens=9, extra_body=extra
    )
    response = client.responses.create(
        model="m", instructions="Be brief", input=given, max_output_tokens=9, extra_body=extra
    )
    assert response.prompt_token_ids == tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_dict=False
    )
    assert response.output_text == chat.choices[0].message.content
    assert (response.status, response.output[0].status) == ("incomplete", "incomplete")
    assert response.incomplete_details.reason == "max_output_tokens"
    assert (response.usage.input_tokens, response.usage.output_tokens) == (
        chat.usage.prompt_tokens,
        9,
    )


def test_a_response_streams_and_can_be_sent_back_as_input(client):
    # EOS is banned for six tokens, and then certain.
    extra = {"seed": 1, "min_tokens": 6, "logit_bias": {"2": 100}}
    with client.responses.stream(model="m", input="Hi", extra_body=extra) as stream_of_events:
        events = list(stream_of_events)
        final = stream_of_events.get_final_response()
    deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
    assert [event.type.removeprefix("response.") for event in events] == [
        *("created", "in_progress", "output_item.added", "content_part.added"),
        *["output_text.delta"] * len(deltas),
        *("output_text.done", "content_part.done", "output_item.done", "completed"),
    ]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    whole = client.responses.create(model="m", input="Hi", extra_body=extra)
    assert "".join(deltas) == final.output_text == whole.output_text != ""
    assert (whole.status, whole.incomplete_details) == ("completed", None)

    again = client.responses.create(
        model="m", input=[*HELLO, *whole.output, *HELLO], extra_body=extra
    )
    assert again.usage.input_tokens > whole.usage.total_tokens


def test_a_streamed_response_that_is_cut_says_so(client):
    call = {"input": "Hi", "max_output_tokens": 3, "extra_body": {"ignore_eos": True}}
    *_, last = client.responses.create(model="m", stream=True, **call)
    assert last.type == "response.incomplete"
    assert last.response.incomplete_details.reason == "max_output_tokens"


def test_tokenizing_agrees_with_transformers(server, tokenizer):
    text = "The fox<|im_end|> café 😀"
    ids = tokenizer.encode(text)
    reply = server.json("/tokenize", {"prompt": text, "return_token_strs": True})
    assert (reply["tokens"], reply["count"], reply["max_model_len"]) == (ids, len(ids), 512)
    assert len(reply["token_strs"]) == len(ids)
    assert server.json("/detokenize", {"tokens": ids}) == {"prompt": text}
    assert server.json("/tokenize", {"messages": HELLO})["tokens"] == tokenizer.apply_chat_template(
        HELLO, add_generation_prompt=True, return_dict=False
    )
    info = server.json("/tokenizer_info")
    for name in ("bos_token", "eos_token", "chat_template"):
        assert info[name] == getattr(tokenizer, name)


def test_any_model_name_is_served_unless_one_is_given(paceline, tiny_llama, client):
    assert [model.id for model in client.models.list()] == [str(tiny_llama)]
    assert client.models.retrieve("gpt-4o").id == str(tiny_llama)

    with ServerProcess(paceline, tiny_llama, "--served-model-name", "our/llama 1") as server:
        named = client_of(server)
        assert named.models.retrieve("our/llama 1").max_model_len == 512
        assert server.json("/v1/models/our/llama%201")["id"] == "our/llama 1"
        assert named.completions.create(model="our/llama 1", prompt="a").model == "our/llama 1"
        for call in (
            lambda: named.models.retrieve("other%"),
            lambda: named.chat.completions.create(model="other", messages=HELLO),
            lambda: named.responses.create(model="other", input="a"),
        ):
            with pytest.raises(openai.NotFoundError, match="our/llama 1") as refusal:
                call()
            assert (refusal.value.code, refusal.value.param) == ("model_not_found", "model")


IMAGE = {"type": "input_image", "image_url": "x"}


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        (CHAT, {"prompt": "a"}, "messages"),
        (CHAT, {"messages": []}, "messages"),
        (CHAT, {"messages": [{"role": "usr", "content": "a"}]}, "messages[0].role"),
        (CHAT, {"messages": [{"role": "user", "content": [IMAGE]}]}, "messages[0].content[0].type"),
        (CHAT, {"messages": HELLO, "temperature": -1, "stream": True}, "temperature"),
        (CHAT, {"messages": HELLO, "stream": "yes"}, "stream"),
        (
            CHAT,
            {"messages": HELLO, "stream_options": {"include_usage": 1}},
            "stream_options.include_usage",
        ),
        (CHAT, {"messages": HELLO, "model": 4}, "model"),
        (CHAT, {"messages": HELLO, "max_tokens": 2**32 + 2}, "max_tokens"),
        (CHAT, {"messages": HELLO, "n": -1}, "n"),
        (COMPLETIONS, {"messages": HELLO}, "prompt"),
        (COMPLETIONS, {"prompt": ["a", 5]}, "prompt[1]"),
        (COMPLETIONS, {"prompt": [[1], [2**32 + 100]]}, "prompt[1][0]"),
        (COMPLETIONS, {"prompt": [[1], [999999]]}, "prompt"),
        (COMPLETIONS, {"prompt": ["a"] * 1025}, "prompt"),
        (COMPLETIONS, {"prompt": ["a"] * 100, "n": 11}, "n"),
        (COMPLETIONS, {"prompt": "a", "stop": [""]}, "stop"),
        (RESPONSES, {}, "input"),
        (RESPONSES, {"input": []}, "input"),
        (RESPONSES, {"input": [{"role": "usr", "content": "a"}]}, "input[0].role"),
        (RESPONSES, {"input": [{"role": "user", "content": [IMAGE]}]}, "input[0].content[0].type"),
        (RESPONSES, {"input": [{"type": "item_reference", "id": "a"}]}, "input[0].type"),
        (RESPONSES, {"input": "a", "previous_response_id": "resp_1"}, "previous_response_id"),
        (RESPONSES, {"input": "a", "max_output_tokens": -1}, "max_output_tokens"),
        (RESPONSES, {"input": "a", "n": 2}, "n"),
        (RESPONSES, {"input": "a", "metadata": {"a": "x" * (1 << 20)}}, "metadata"),
        ("/tokenize", {}, "prompt"),
        ("/detokenize", {"tokens": [1, -5]}, "tokens[1]"),
        ("/detokenize", {"tokens": [999999]}, "tokens[0]"),
    ],
)
def test_a_bad_field_is_named(server, path, body, field):
    error = server.json(path, body, status=400)["error"]
    assert (error["type"], error["param"]) == ("invalid_request_error", field), error
    assert error["message"].startswith(field)


@pytest.mark.parametrize("path", [CHAT, RESPONSES, "/tokenize"])
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "JSON"),
        (b'{"prompt": ', "JSON"),
        (b"[]", "JSON object"),
        (b'{"prompt": "a\xff\xe2"}', "UTF-8"),
        pytest.param(b"[" * 100_000, "128", id="deep"),
    ],
)
def test_a_bad_body_is_refused_with_its_cause(server, path, body, cause):
    assert cause in server.json(path, body, status=400)["error"]["message"]


def test_a_byte_order_mark_is_skipped(server):
    body = json.dumps({"prompt": "a", "max_tokens": 1}).encode("utf-8-sig")
    assert server.json(COMPLETIONS, body)["usage"]["completion_tokens"] == 1


def test_a_prompt_over_the_context_is_refused_in_the_words_that_clients_know(client):
    call = {"model": "m", "extra_body": {"ignore_eos": True}}
    assert client.completions.create(prompt=[40] * 511, **call).choices[0].finish_reason == "length"
    for prompt in ([40] * 512, "x" * 200_000, "\n" * 200_000):
        with pytest.raises(
            openai.BadRequestError, match="maximum context length is 512 tokens"
        ) as refusal:
            client.completions.create(prompt=prompt, stream=True, **call)
        assert refusal.value.code == "context_length_exceeded"
        assert "prompt is too long" in str(refusal.value)  # All that LangChain gets to see.


def test_wrong_paths_and_methods_get_errors_in_the_same_shape(server):
    assert "/v1" in server.json("/chat/completions", {}, status=404)["error"]["message"]
    assert server.json("/v1/images/generations", {}, status=404)["error"]["code"] == "not_found"
    response, _ = server.call(CHAT)
    assert (response.status, response.headers["Allow"]) == (405, "POST")
    assert server.json("/v1/models/?api-version=1")["object"] == "list"


def test_a_body_over_the_limit_gets_413(server):
    error = server.json(COMPLETIONS, b" " * ((16 << 20) + 1), status=413)["error"]
    assert str(16 << 20) in error["message"]


def test_the_page_needs_nothing_from_outside(server):
    response, page = server.call("/")
    assert response.headers.get_content_type() == "text/html"
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    assert page.startswith(b"<!doctype html>")
    assert b"://" not in page
