"""One conversation on three wires, as the openai, anthropic and Agents SDK packages see it."""

import asyncio
import gzip
import json
import shutil

import anthropic
import openai
import pytest
from pydantic import BaseModel
from tokenizers import Tokenizer
from tokenizers.processors import TemplateProcessing

from commands import run, run_batch
from served import CHAT, COMPLETIONS, MESSAGES, RESPONSES, client_of, stream
from server_process import ServerProcess
from word_scripts import make_word_script_model

# It ends with the last message's text, which is the scripted model's cue.
TEMPLATE = """{# <think> #}{{ "[quiet]" if enable_thinking is false }}{{ reasoning_effort }}
{%- for tool in tools or [] %}{{ tool.function.name }}:{{ tool.function.description }};{% endfor %}
{{- '<tool_call>\\n{"name"' if tools }}
{%- for m in messages %}|{{ m.role }}:{{ m.reasoning_content }}
{%- for c in m.tool_calls or [] %}{{ c.function.name }}{{ c.function.arguments }}{% endfor %}
{{- m.content }}{% endfor %}"""

SCRIPTS = {
    "<go>": [
        *("<think>", "Hm", "mm", "m.", "</think>"),
        *('<tool_call>\n{"name": "add", ', '"arguments": {"x": 1', "}}\n</tool_call>"),
    ],
    "<again>": ['<tool_call>{"name": "add", "arguments": {"x": 2}}</tool_call>'],
    "<done>": ["Three", ". END", " Bye"],
    "<json>": ['{"total": 3}'],
    "<patch>": ['<tool_call>{"name": "patch", "arguments": {"input": "a\\nb"}}</tool_call>'],
    "<wrong>": ['<tool_call>{"name": "add", "arguments": {"x":', ' "one"}}</tool_call>'],
    "<marked>": ["Before", "<|mark|>", "after"],
}
SPECIAL = ["<|mark|>", "<fim_prefix>", "<fim_suffix>", "<fim_middle>"]
SCHEMA = {"type": "object", "properties": {"x": {"enum": [1, 2]}}, "required": ["x"]}
ADD = {"name": "add", "description": "Adds.", "parameters": SCHEMA}
RESULTS = {1: "<again>", 2: "<done>"}


def user(content):
    return [{"role": "user", "content": content}]


def bodies(text):
    """The same request on each wire."""
    return {
        CHAT: {"messages": user(text), "tools": [{"type": "function", "function": ADD}]},
        RESPONSES: {"input": text, "tools": [{"type": "function", **ADD}]},
        MESSAGES: {
            "messages": user(text),
            "tools": [{"name": "add", "description": "Adds.", "input_schema": SCHEMA}],
        },
    }


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    folder = make_word_script_model(tmp_path_factory.mktemp("agents"), SCRIPTS, SPECIAL)
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder


@pytest.fixture(scope="module")
def server(paceline, scripted):
    with ServerProcess(paceline, scripted, "--threads", 1) as server:
        yield server


@pytest.fixture(scope="module")
def claude(server):
    return anthropic.Anthropic(base_url=server.url, api_key="unused", max_retries=0)


def prompt_of(server, path, body):
    tokens = server.json(path, body | {"max_tokens": 1, "return_token_ids": True})
    return server.json("/detokenize", {"tokens": tokens["prompt_token_ids"]})["prompt"]


def chat_step(server, history, streams):
    body = bodies("")[CHAT] | {"model": "m", "messages": history}
    body["extra_body"] = {"return_token_ids": True}
    completions = client_of(server).chat.completions
    answer = completions.create(**body)
    message = answer.choices[0].message
    if streams:
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        for chunk in completions.create(**body, stream=True):
            state.handle_chunk(chunk)
        message = state.current_completion_snapshot.choices[0].message
    history.append(message.model_dump(exclude_none=True))
    for call in message.tool_calls or []:
        result = RESULTS[json.loads(call.function.arguments)["x"]]
        history.append({"role": "tool", "tool_call_id": call.id, "content": result})
    thought = answer.usage.completion_tokens_details.reasoning_tokens
    return answer.prompt_token_ids, thought, message.content or ""


def responses_step(server, history, streams):
    body = bodies("")[RESPONSES] | {"model": "m", "input": history}
    body["extra_body"] = {"return_token_ids": True}
    if streams:
        with client_of(server).responses.stream(**body) as events:
            answer = events.get_final_response()
    else:
        answer = client_of(server).responses.create(**body)
    history += [item.model_dump(exclude_none=True) for item in answer.output]
    for call in (item for item in answer.output if item.type == "function_call"):
        result = RESULTS[json.loads(call.arguments)["x"]]
        history.append({"type": "function_call_output", "call_id": call.call_id, "output": result})
    thought = answer.usage.output_tokens_details.reasoning_tokens
    return answer.prompt_token_ids, thought, answer.output_text


def messages_step(server, history, streams):
    client = anthropic.Anthropic(base_url=server.url, api_key="unused", max_retries=0)
    body = bodies("")[MESSAGES] | {"model": "m", "messages": history}
    count = client.messages.count_tokens(**body).input_tokens
    body |= {"max_tokens": 50, "extra_body": {"return_token_ids": True}}
    answer = whole = client.messages.create(**body)
    if streams:
        with client.messages.stream(**body) as events:
            answer = events.get_final_message()
    usage = answer.usage
    assert usage.input_tokens + usage.cache_read_input_tokens == count
    history.append({"role": "assistant", "content": answer.content})
    calls = [block for block in answer.content if block.type == "tool_use"]
    assert answer.stop_reason == ("tool_use" if calls else "end_turn")
    for call in calls:
        result = {
            "type": "tool_result",
            "tool_use_id": call.id,
            "content": RESULTS[call.input["x"]],
        }
        history += user([result])
    text = "".join(block.text for block in answer.content if block.type == "text")
    return whole.prompt_token_ids, usage.output_tokens_details.thinking_tokens, text


@pytest.mark.parametrize("streams", [False, True])
def test_a_tool_loop_is_the_same_on_every_wire(server, streams):
    loops = []
    for step in (chat_step, responses_step, messages_step):
        history = user("<go>")
        loops.append([step(server, history, streams) for _ in range(3)])
    assert loops[0] == loops[1] == loops[2]
    assert [turn[1:] for turn in loops[0]] == [(3, ""), (0, ""), (0, "Three. END Bye")]
    assert server.json("/detokenize", {"tokens": loops[0][2][0]})["prompt"].endswith(
        "|user:<go>|assistant:Hmmmm.add{'x': 1}|tool:<again>|assistant:add{'x': 2}|tool:<done>"
    )


class Total(BaseModel):
    total: int


@pytest.mark.parametrize("api", ["OpenAIResponsesModel", "OpenAIChatCompletionsModel"])
def test_the_agents_sdk_calls_tools_and_then_fills_its_output_type(server, api):
    import agents

    agents.set_tracing_disabled(True)
    added = []

    @agents.function_tool
    def add(x: int) -> str:
        """Adds."""
        added.append(x)
        return "<again>" if x == 1 else "<json>"

    async def whole_and_streamed():
        async with client_of(server, openai.AsyncOpenAI) as client:
            agent = agents.Agent(
                name="adder",
                model=getattr(agents, api)("m", client),
                model_settings=agents.ModelSettings(reasoning={"effort": "low"}),
                tools=[add],
                output_type=Total,
            )
            whole = await agents.Runner.run(agent, "<go>")
            streamed = agents.Runner.run_streamed(agent, "<go>")
            async for _ in streamed.stream_events():
                pass
            return whole.final_output, streamed.final_output

    assert asyncio.run(whole_and_streamed()) == (Total(total=3), Total(total=3))
    assert added == [1, 2, 1, 2]


def test_a_call_that_the_model_would_get_wrong_is_valid(server):
    message = server.json(CHAT, bodies("<wrong>")[CHAT])["choices"][0]["message"]
    assert json.loads(message["tool_calls"][0]["function"]["arguments"]) in ({"x": 1}, {"x": 2})


def test_only_a_strict_tool_fails_for_its_schema(server):
    function = ADD | {"parameters": {"properties": {"x": {"$ref": "#/nowhere"}}}}
    for strict, status in ((False, 200), (True, 400)):
        body = {"input": "<again>", "tools": [{"type": "function", "strict": strict, **function}]}
        server.json(RESPONSES, body, status)


def test_codexs_tools(server):
    grammar = {"type": "grammar", "syntax": "lark", "definition": "start: LINE+"}
    tools = [
        {"type": "web_search"},
        {"type": "custom", "name": "patch", "format": grammar},
        {"type": "namespace", "name": "maths", "tools": [{"type": "function", **ADD}]},
    ]
    responses = client_of(server).responses
    (call,) = responses.create(model="m", input="<again>", tools=tools).output
    assert (call.namespace, call.name) == ("maths", "add")
    with responses.stream(model="m", input="<patch>", tools=tools) as events:
        deltas = [e.delta for e in events if e.type == "response.custom_tool_call_input.delta"]
        (call,) = events.get_final_response().output
    assert (call.type, call.input, deltas) == ("custom_tool_call", "a\nb", ["a\nb"])
    result = {"type": "custom_tool_call_output", "call_id": call.call_id, "output": "ok"}
    history = [{"type": "web_search_call"}, call.model_dump(), result]
    prompt = prompt_of(server, RESPONSES, {"input": history, "tools": tools})
    assert prompt.endswith("|assistant:patch{'input': 'a\\nb'}|tool:ok")

    custom = [{"type": "custom", "custom": {"name": "patch"}}]
    answer = client_of(server).chat.completions.create(
        model="m", messages=user("<patch>"), tools=custom
    )
    assert answer.choices[0].message.tool_calls[0].custom.input == "a\nb"


def test_allowed_tools_are_the_only_ones_called_and_all_are_shown(server):
    body = bodies("<again>")[RESPONSES]
    body["tools"].append({"type": "function", "name": "other"})
    only = {"type": "allowed_tools", "mode": "required", "tools": body["tools"][1:]}
    answer = server.json(RESPONSES, body | {"tool_choice": only, "stop": ['"'], "max_tokens": 99})
    assert [(item["name"], item["arguments"]) for item in answer["output"]] == [("other", "{}")]
    assert prompt_of(server, RESPONSES, body | {"tool_choice": only}) == prompt_of(
        server, RESPONSES, body
    )


def test_a_form_follows_thinking_only_where_that_was_asked_for(server):
    def ask(**fields):
        answer = server.json(CHAT, bodies("<go>")[CHAT] | fields)
        message = answer["choices"][0]["message"]
        assert message["tool_calls"][0]["function"]["name"] == "add"
        return message.get("reasoning_content")

    assert ask() == ask(tool_choice="required", reasoning_effort="low") == "Hmmmm."
    assert ask(tool_choice="required") is ask(think=False) is ask(reasoning_effort="none") is None
    assert (
        ask(thinking_token_budget=2)
        == ask(thinking_token_budget=2, tool_choice="required")
        == "Hmmm"
    )


def test_the_effort_reaches_the_template_from_every_wire_and_command(paceline, scripted, server):
    for path, fields, start in (
        (CHAT, {"reasoning_effort": "high"}, "high"),
        (RESPONSES, {"reasoning": {"effort": "minimal"}}, "low"),
        (MESSAGES, {"thinking": {"type": "enabled", "budget_tokens": 9}}, "medium"),
        (MESSAGES, {"thinking": {"type": "disabled"}}, "[quiet]"),
    ):
        assert prompt_of(server, path, bodies("a")[path] | fields).startswith(start)
    done = run(paceline, "generate", scripted, "<go>", "--reasoning-effort", "none")
    assert done.stdout.startswith("<think></think><tool_call>")


def test_batch_lines_take_every_wire(paceline, scripted):
    lines = [{"custom_id": url, "url": url, "body": body} for url, body in bodies("<go>").items()]
    results = run_batch(paceline, scripted, lines, "--reasoning-effort", "none").lines
    chat, response, message = (line["response"]["body"] for line in results)
    assert chat["choices"][0]["finish_reason"] == "tool_calls"
    assert openai.types.responses.Response.model_validate(response).output[0].name == "add"
    assert anthropic.types.Message.model_validate(message).content[0].input == {"x": 1}


def test_tokenize_counts_what_the_request_would(server):
    for path, body in list(bodies("a").items())[:2]:
        body |= {"reasoning": {"effort": "low"}, "max_tokens": 1, "return_token_ids": True}
        assert (
            server.json("/tokenize", body)["tokens"] == server.json(path, body)["prompt_token_ids"]
        )


def test_a_message_says_why_it_stopped(claude):
    def ask(content="<done>", **fields):
        body = bodies(content)[MESSAGES] | {"model": "m", "max_tokens": 50} | fields
        with claude.messages.stream(**body) as events:
            streamed = events.get_final_message()
        whole = claude.messages.create(**body)
        assert (streamed.stop_reason, streamed.stop_sequence) == (
            whole.stop_reason,
            whole.stop_sequence,
        )
        return whole.stop_reason, whole.stop_sequence, whole.content[-1]

    reason, sequence, block = ask(stop_sequences=["Bye", "END", "ND"])
    assert (reason, sequence, block.text) == ("stop_sequence", "END", "Three. ")
    reason, _, block = ask("<go>", max_tokens=7)
    assert (reason, block.type, block.input) == ("max_tokens", "tool_use", {})
    assert ask(tool_choice={"type": "tool", "name": "add"}, max_tokens=99)[0] == "tool_use"
    assert (
        ask(messages=[*user("a"), {"role": "assistant", "content": "Three"}])[2].text == ". END Bye"
    )
    form = {"type": "json_schema", "schema": SCHEMA}
    assert json.loads(ask(tools=[], output_config={"format": form})[2].text)["x"] in (1, 2)


def test_claude_codes_changing_line_does_not_spoil_the_cache(claude):
    def usage(nonce):
        system = [f"x-anthropic-billing-header: cc_version=2; cch={nonce};", "Be very brief. " * 9]
        blocks = [{"type": "text", "text": text} for text in system]
        return claude.messages.create(
            model="m", max_tokens=1, system=blocks, messages=user("a")
        ).usage

    first, second = usage("a1"), usage("b2")
    assert second.cache_read_input_tokens > first.input_tokens * 0.7


def test_messages_has_anthropics_errors_and_key(paceline, scripted):
    with ServerProcess(paceline, scripted, "--threads", 1, "--api-key", "sesame") as server:
        for key, messages, kind in (
            ({"api_key": "other"}, user("a"), "authentication_error"),
            ({"api_key": "sesame"}, [], "invalid_request_error"),
            ({"auth_token": "sesame"}, user("x" * 9999), "invalid_request_error"),
        ):
            client = anthropic.Anthropic(base_url=server.url, max_retries=0, **key)
            with pytest.raises(anthropic.APIStatusError) as refusal:
                client.messages.create(model="m", max_tokens=1, messages=messages)
            assert (refusal.value.body["type"], refusal.value.body["error"]["type"]) == (
                "error",
                kind,
            )
        assert "prompt is too long" in str(refusal.value)


def test_an_image_gets_a_clear_400_on_every_wire(server):
    image = {"type": "image", "source": {}}
    output = {"type": "function_call_output", "call_id": "c", "output": [{"type": "input_image"}]}
    for path, body in (
        (CHAT, {"messages": user([{"type": "image_url"}])}),
        (RESPONSES, {"input": user([{"type": "input_image"}])}),
        (RESPONSES, {"input": [output]}),
        (MESSAGES, {"messages": user([image])}),
        (
            MESSAGES,
            {"messages": user([{"type": "tool_result", "tool_use_id": "c", "content": [image]}])},
        ),
    ):
        assert "no image input" in server.json(path, body, 400)["error"]["message"]


def test_what_clients_leave_empty_or_cut_is_history_too(server):
    call = {"id": "c", "function": {"name": "add", "arguments": '{"x":'}}
    messages = [
        {"role": "assistant", "content": "Hi \ud83c", "tool_calls": [], "reasoning": "Why"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": None},
    ]
    assert prompt_of(server, CHAT, {"messages": messages}) == (
        "|assistant:WhyHi \ufffd|assistant:add{'invalid_arguments': '{\"x\":'}|tool:"
    )


def test_special_tokens_show_only_if_asked(server):
    for skips, expected in ((True, "Beforeafter"), (False, "Before<|mark|>after")):
        body = {"prompt": "<marked>", "skip_special_tokens": skips}
        assert server.json(COMPLETIONS, body)["choices"][0]["text"] == expected
        chunks = stream(server, COMPLETIONS, body)[:-1]
        assert "".join(chunk["choices"][0]["text"] for chunk in chunks) == expected
        chat = server.json(CHAT, {"messages": user("<marked>"), "skip_special_tokens": skips})
        assert chat["choices"][0]["message"]["content"] == expected


def test_add_special_tokens_decides_on_the_tokenizers_bos(paceline, tiny_llama, tmp_path):
    model = shutil.copytree(tiny_llama, tmp_path / "model")
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    tokenizer.post_processor = TemplateProcessing("<|im_start|> $A", None, [("<|im_start|>", 1)])
    tokenizer.save(str(model / "tokenizer.json"))
    (model / "chat_template.jinja").write_text("{{ messages[0].content }}")
    lines = [
        prompt | {"add_special_tokens": adds, "max_tokens": 0, "return_token_ids": True}
        for prompt in ({"prompt": "a"}, {"messages": user("a")})
        for adds in (None, False, True)
    ]
    results = run_batch(paceline, model, lines).lines
    assert [line["prompt_token_ids"].count(1) for line in results] == [1, 0, 1, 0, 0, 1]


def test_a_suffix_asks_for_the_middle(server):
    prompt = prompt_of(server, COMPLETIONS, {"prompt": "a", "suffix": "b"})
    assert prompt == "<fim_prefix>a<fim_suffix>b<fim_middle>"


def test_what_careless_clients_send(server):
    body = {"messages": user("<done>"), "max_tokens": -1}
    assert server.json("/v1//chat/completions", body)["choices"][0]["finish_reason"] == "stop"
    packed = gzip.compress(json.dumps(body).encode())
    response, data = server.call(CHAT, packed, {"Content-Encoding": "gzip"})
    assert (response.status, b"Content-Encoding" in data) == (415, True)
    error = server.json(RESPONSES, {"input": [{"type": "item_reference", "id": "a"}]}, 400)["error"]
    assert "set store to false" in error["message"]
