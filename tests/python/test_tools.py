"""Tool calls and reasoning, as the openai client sees them, and the prompts that tools make."""

import json
from datetime import date
from pathlib import Path

import jsonschema
import openai
import pytest
from transformers import AutoTokenizer

from commands import run_batch
from served import client_of
from server_process import ServerProcess
from word_scripts import make_word_script_model

NUMBER = {"type": "object", "properties": {"x": {"enum": [1, 2]}}, "required": ["x"]}
NESTED = {
    "type": "object",
    "properties": {"at": {"$ref": "#/$defs/Number"}},
    "required": ["at"],
    "$defs": {"Number": NUMBER | {"additionalProperties": False}},
}
FUNCTIONS = [
    {"name": "f", "description": "Eff.", "parameters": NESTED},
    {"name": "g", "description": "Gee.", "parameters": NUMBER},
]
TOOLS = [{"type": "function", "function": function} for function in FUNCTIONS]
FLAT_TOOLS = [{"type": "function", **function} for function in FUNCTIONS]

SCRIPTS = {
    "<one>": ["<tool_", 'call>\n{"name": "g', '", "arguments": {"x', '": 1}', "}\n</tool_call>"],
    "<hermes>": [
        *("<think>Hm", "m.</think>\n\nSure.\n<tool_call>", '{"name":"g","arguments":{"x":'),
        *('1}}</tool_call><tool_call>{"name":"g","arguments":{"x"', ":2}}</tool_call>"),
    ],
    "<mistral>": ["Olá.", "[TOOL_CALLS]", "g", "[ARGS]", '{"x":1}'],
}
TWO_CALLS = [("g", '{"x":1}'), ("g", '{"x":2}')]


def user(text):
    return [{"role": "user", "content": text}]


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tools")
    return make_word_script_model(folder, SCRIPTS, special=["[TOOL_CALLS]", "[ARGS]"])


@pytest.fixture(scope="module")
def client(paceline, scripted):
    with ServerProcess(paceline, scripted, "--threads", 1) as server:
        yield client_of(server)


def essence(choice):
    message = choice.message
    calls = message.tool_calls or []
    assert len({call.id for call in calls}) == len(calls)
    return (
        getattr(message, "reasoning_content", None),
        message.content or None,
        [(call.function.name, call.function.arguments) for call in calls],
        choice.finish_reason,
    )


def chat(client, cue, **fields):
    """The answer, which must be the same when the client puts it together from a stream."""
    body = {
        "model": "m",
        "messages": user(cue),
        "tools": TOOLS,
        "extra_body": {"tool_prompt": False},
    }
    whole = essence(client.chat.completions.create(**body | fields).choices[0])
    state = openai.lib.streaming.chat.ChatCompletionStreamState()
    for chunk in client.chat.completions.create(**body | fields, stream=True):
        state.handle_chunk(chunk)
    assert essence(state.current_completion_snapshot.choices[0]) == whole
    return whole


def test_reasoning_content_and_parallel_calls(client):
    assert chat(client, "<hermes>") == ("Hmm.", "Sure.", TWO_CALLS, "tool_calls")
    assert chat(client, "<hermes>", parallel_tool_calls=False)[2:] == (TWO_CALLS[:1], "tool_calls")
    assert chat(client, "<one>", tool_choice="none") == (
        None,
        "".join(SCRIPTS["<one>"]),
        [],
        "stop",
    )


def test_tags_that_are_special_tokens(client):
    assert chat(client, "<mistral>", tool_choice="none")[1] == 'Olá.g{"x":1}'
    assert chat(client, "<mistral>") == (None, "Olá.", TWO_CALLS[:1], "tool_calls")
    assert chat(client, "<mistral>", stop=".gX")[1:3] == ("Olá.", TWO_CALLS[:1])


def test_a_call_is_complete_only_once_it_has_ended(client):
    answers = [chat(client, "<one>", max_tokens=limit) for limit in range(1, 8)]
    assert [answer[3] for answer in answers] == ["length"] * 5 + ["tool_calls"] * 2
    assert answers[2][2] == [("g", '{"x')]
    assert answers[-1][:3] == (None, None, [("g", '{"x": 1}')])


def test_batch_answers_as_the_server_does(paceline, scripted, client):
    body = {"messages": user("<hermes>"), "tools": TOOLS, "tool_prompt": False, "n": 2}
    first, again = (run_batch(paceline, scripted, [body]).lines[0] for _ in range(2))
    assert first["choices"] == again["choices"]
    choices = openai.types.chat.ChatCompletion.model_validate(first).choices
    assert essence(choices[1]) == chat(client, "<hermes>")
    assert len({call.id for choice in choices for call in choice.message.tool_calls}) == 4


def test_responses_has_an_item_for_each_part(client):
    body = {
        "model": "m",
        "input": "<hermes>",
        "tools": FLAT_TOOLS,
        "extra_body": {"tool_prompt": False},
    }
    with client.responses.stream(**body) as stream:
        events = list(stream)
        streamed = stream.get_final_response()
    for response in (client.responses.create(**body), streamed):
        reasoning, message, *calls = response.output
        assert (reasoning.content[0].text, message.content[0].text) == ("Hmm.", "Sure.")
        assert [(call.name, call.arguments) for call in calls] == TWO_CALLS
        assert len({call.call_id for call in calls}) == 2
    deltas = [event for event in events if event.type == "response.function_call_arguments.delta"]
    joined = ["".join(d.delta for d in deltas if d.output_index == index) for index in (2, 3)]
    assert joined == [arguments for _, arguments in TWO_CALLS]

    cut = client.responses.create(**body, max_output_tokens=3)
    assert (cut.status, cut.output[-1].status) == ("incomplete", "incomplete")


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"tools": [{"type": "web_search"}]}, r"tools\[0\].type"),
        ({"tools": TOOLS + TOOLS}, r"tools\[2\].function.name must be unique"),
        ({"tools": [{"type": "function", "name": "a b"}]}, r"tools\[0\].name"),
        (
            {"tools": [{"type": "function", "name": "a", "parameters": {"type": "string"}}]},
            "parameters",
        ),
        ({"tool_choice": {"type": "function", "function": {"name": "h"}}}, "one of the tools"),
        ({"tool_choice": "required", "tools": []}, "no tools"),
        ({"tool_choice": "any"}, "tool_choice"),
    ],
)
def test_bad_tools_are_named(client, fields, complaint):
    with pytest.raises(openai.BadRequestError, match=complaint):
        chat(client, "<one>", **fields)


def history(call_id, arguments):
    call = {"id": call_id, "type": "function", "function": {"name": "g", "arguments": arguments}}
    return [
        *user("Go"),
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": "42"},
    ]


@pytest.fixture(scope="module")
def ask(paceline, long_llama):
    """Runs chats with tools. Returns each one's prompt as text, and its choices."""
    tokenizer = AutoTokenizer.from_pretrained(long_llama)

    def run_chats(chats, *flags):
        common = {"tools": TOOLS, "return_token_ids": True, "max_tokens": 1, "seed": 1}
        lines = run_batch(paceline, long_llama, [common | body for body in chats], *flags).lines
        return [(tokenizer.decode(line["prompt_token_ids"]), line["choices"]) for line in lines]

    return run_chats


def test_tools_are_described_where_the_template_ignores_them(ask):
    past = {"messages": history("c", '{"x": 1}')}
    (ours, _), (bare, _), (none, _) = ask(
        [past, past | {"tool_prompt": False}, past | {"tool_choice": "none"}]
    )
    turns = '<tool_call>\n{"name": "g", "arguments": {"x":1}}\n</tool_call><|im_end|>\n'
    turns += "<|im_start|>user\n<tool_response>\n42\n</tool_response>"
    assert ours.startswith("<|im_start|>system")
    assert all(
        json.dumps(function["parameters"], separators=",:") in ours for function in FUNCTIONS
    )
    assert [turns in prompt for prompt in (ours, bare, none)] == [True, False, True]
    assert "Gee." not in bare + none


OWN_FORM = {
    "Qwen-Qwen2.5-7B-Instruct": True,
    "Qwen-Qwen3-0.6B": True,
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use": True,
    "meta-llama-Llama-3.1-8B-Instruct": True,
    "mistralai-Mistral-Nemo-Instruct-2407": True,
    "Mistral-Small-3.2-24B-Instruct-2506": True,
    "google-gemma-2-2b-it": False,
    "microsoft-Phi-3.5-mini-instruct": False,
    "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B": False,
    "Qwen3.5-4B": True,
    "Qwen3-Coder": True,
    "openai-gpt-oss-120b": True,
}


SHORT = {"type": "string", "maxLength": 3}
MIXED = {
    "type": "object",
    "properties": {
        "text": SHORT,
        "either": {
            "anyOf": [SHORT, {"type": "integer", "minimum": 5, "maximum": 9}, {"type": "null"}]
        },
        "word": {"enum": ["1", "true", 2]},
        "list": {"type": "array", "items": {"anyOf": [SHORT, {"type": "boolean"}]}, "maxItems": 2},
        "at": NESTED["properties"]["at"],
    },
    "required": ["text", "either", "word"],
    "$defs": NESTED["$defs"],
}


def check_required_calls(ask, *flags):
    schemas = {"f": MIXED, "g": NUMBER}
    tools = [{"type": "function", "name": n, "parameters": p} for n, p in schemas.items()]
    forced = {"messages": user("Go"), "tools": tools, "max_tokens": 999, "n": 4, "temperature": 2}
    required = {"tool_choice": "required", "max_tokens": 400}
    named = {"tool_choice": {"type": "function", "name": "f"}, "reasoning_effort": "low"}
    named |= {"thinking_token_budget": 5}
    (_, any_calls), (_, named_calls) = ask([forced | required, forced | named], *flags)
    for choice in any_calls + named_calls:
        calls = [call["function"] for call in choice["message"]["tool_calls"]]
        # A random model may go on calling until the limit cuts its last call.
        whole = calls if choice["finish_reason"] == "tool_calls" else calls[:-1]
        assert whole
        for call in whole:
            jsonschema.validate(json.loads(call["arguments"]), schemas[call["name"]])
    for choice in named_calls:
        assert (choice["finish_reason"], choice["message"]["content"]) == ("tool_calls", None)
        assert [call["function"]["name"] for call in choice["message"]["tool_calls"]] == ["f"]


def small_templates():
    lines = (Path(__file__).parents[1] / "chat" / "templates.txt").read_text().splitlines()
    (_, _, frame), *rows = (line.split(" ~~ ") for line in lines if not line.startswith("#"))
    return {name: frame.replace("HINT", hint).replace("CALLS", calls) for name, hint, calls in rows}


def test_a_required_call_is_made_even_by_a_random_model(ask):
    check_required_calls(ask)


@pytest.mark.parametrize("name", small_templates())
def test_a_random_models_calls_are_valid_in_every_form(ask, tmp_path, name):
    (tmp_path / "template").write_text(small_templates()[name])
    check_required_calls(ask, "--chat-template", tmp_path / "template")


def test_required_allows_several_calls(ask):
    body = {
        "messages": user("Go"),
        "tool_choice": "required",
        "max_tokens": 300,
        "logit_bias": {"2": -100},
    }
    several, one = ask([body, body | {"parallel_tool_calls": False}])
    assert len(several[1][0]["message"]["tool_calls"]) > 1
    assert len(one[1][0]["message"]["tool_calls"]) == 1


def test_a_required_call_in_tags_that_are_special_tokens(paceline, scripted, tmp_path):
    (tmp_path / "template").write_text("{{ tools | tojson }}[TOOL_CALLS]{{ messages | tojson }}")
    body = {"messages": user("Go"), "tools": TOOLS[1:], "tool_choice": "required"}
    body |= {"return_token_ids": True}
    (line,) = run_batch(paceline, scripted, [body], "--chat-template", tmp_path / "template").lines
    (choice,) = line["choices"]
    assert (
        choice["token_ids"][0] == AutoTokenizer.from_pretrained(scripted).encode("[TOOL_CALLS]")[0]
    )
    assert (choice["finish_reason"], choice["message"]["content"]) == ("tool_calls", None)


@pytest.mark.parametrize("name", OWN_FORM)
def test_published_templates(ask, long_llama, shared_data, name):
    path = shared_data / "chat-templates" / f"{name}.jinja"
    today = {"template_date": date.today().isoformat()}  # As transformers has it.
    ((prompt, _),) = ask(
        [today | {"messages": history("call_of_any_length", '{"x": 1}')}], "--chat-template", path
    )
    if OWN_FORM[name]:
        messages = history("call00000", {"x": 1})
        messages[1]["content"] = ""
        assert prompt == AutoTokenizer.from_pretrained(long_llama).apply_chat_template(
            messages,
            TOOLS,
            chat_template=path.read_text(),
            add_generation_prompt=True,
            tokenize=False,
        )
    else:
        assert "You can call these functions" in prompt
        assert "<tool_response>\n42" in prompt
    check_required_calls(ask, "--chat-template", path)
