"""Looks at what a build offers: flags, JSON fields and Python names. See test_release.py."""

import argparse
import dataclasses
import importlib
import inspect
import re
import typing

from commands import run, run_batch
from served import CHAT, COMPLETIONS, RESPONSES, stream
from server_process import ServerProcess
from word_scripts import make_word_script_model

COMMANDS = ["generate", "chat", "batch", "serve", "tokenize", "bench"]
MODULES = ["paceline", "paceline.outputs", "paceline.sampling_params"]


def flags_in_help(paceline, command):
    """Each spelling of a flag, with the word that stands for its value or with each choice."""
    found = re.findall(r"(?m)^  (-[-\w,]+)(?: ([A-Z]+|[\w|]+)\b(?!:))?", _help(paceline, command))
    return [
        f"{name} {value}".strip()
        for names, values in found
        for name in names.split(",")
        for value in values.split("|")
    ]


def _help(paceline, command):
    return run(paceline, command, "--help").stdout


def _paths(value, path):
    """As `path.key[].key: type`. A null has no type, since it may come to have a value."""
    if isinstance(value, dict):
        # The keys of a completion's alternatives are tokens.
        named = {} if path.endswith("logprobs.top_logprobs[]") else value
        return {path}.union(*(_paths(item, f"{path}.{key}") for key, item in named.items()))
    if isinstance(value, list):
        return {path}.union(*(_paths(item, f"{path}[]") for item in value))
    kind = {bool: "boolean", int: "number", float: "number", str: "string"}.get(type(value))
    return {path, f"{path}: {kind}"} if kind else {path}


SCRIPT = ["<think>Hm", ".</think>Sure.<tool_call>", '{"name":"f","arguments":{}}</tool_call>']
FUNCTION = {"name": "f", "parameters": {"type": "object"}}
MESSAGES = [{"role": "user", "content": "<cue>"}]
COMPLETION = {"prompt": "<cue>", "logprobs": 1, "return_token_ids": True}
CONVERSATION = {"messages": MESSAGES, "logprobs": True, "top_logprobs": 1, "return_token_ids": True}
CONVERSATION |= {"tools": [{"type": "function", "function": FUNCTION}], "tool_prompt": False}
RESPONSE = {"input": "<cue>", "instructions": "Go.", "max_output_tokens": 9, "top_logprobs": 1}
RESPONSE |= {"tools": [{"type": "function", **FUNCTION}], "tool_prompt": False}
EXTRAS = {"stream_options": {"include_usage": True, "include_drafted": True}}
CALLS = [
    (COMPLETIONS, COMPLETION),
    (COMPLETIONS, COMPLETION | {"prompt": ["<cue>", "<cue>"], "echo": True}),
    (CHAT, CONVERSATION),
    (RESPONSES, RESPONSE),
    (RESPONSES, RESPONSE | {"max_output_tokens": 1}),
    ("/tokenize", {"prompt": "a", "return_token_strs": True, "add_special_tokens": False}),
    ("/tokenize", {"messages": MESSAGES}),
    ("/detokenize", {"tokens": [5]}),
    ("/tokenizer_info", None),
    ("/v1/models", None),
    ("/v1/models/named", None),
]


def _served_fields(server):
    found = _paths(server.json(CHAT, {"messages": 1}, status=400), "error")
    for route, body in CALLS:
        found |= _paths(server.json(route, body), route)
        if route in (COMPLETIONS, CHAT, RESPONSES):
            for event in stream(server, route, body | EXTRAS):
                kind = event.get("type", "chunk") if isinstance(event, dict) else event
                found |= _paths(event, f"{route} {kind}")
    for route in ("/", "/health", "/metrics"):
        response, _ = server.call(route)
        found.add(f"{route} {response.status} {response.headers.get_content_type()}")
    return found | {"metric " + re.sub(r"=.*", "}", name) for name in server.metrics()}


def _batch_fields(paceline, model):
    wrapped = [{"custom_id": "a", "url": CHAT, "body": body} for body in (CONVERSATION, {})]
    lines, stats = run_batch(paceline, model, [COMPLETION, CONVERSATION, {}, *wrapped], status=1)
    return _paths(stats, "stats").union(*(_paths(line, "batch") for line in lines))


def result_fields(paceline, scratch):
    """Of every route and of `batch`, from a model that thinks, speaks and calls a tool."""
    model = make_word_script_model(scratch, {"<cue>": SCRIPT})
    with ServerProcess(paceline, model, "--served-model-name", "named") as server:
        return _served_fields(server) | _batch_fields(paceline, model)


def _parameters(name, function):
    """A parameter is promised by its name, by its place, and as optional, where it was those."""
    found = set()
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            optional = parameter.default is not parameter.empty
            found |= {f"{name}({parameter.name})", f"{name}({parameter.name}{'=' * optional})"}
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
            found.add(f"{name}({place}: {parameter.name})")
    return found


def _members(name, kind):
    if typing.is_typeddict(kind):
        return {f"{name}[{key}]" for key in kind.__annotations__}
    # Only LLM makes streams, from objects that are private.
    found = set() if name.endswith("Stream") else _parameters(name, kind)
    if dataclasses.is_dataclass(kind):
        found |= {f"{name}.{field.name}" for field in dataclasses.fields(kind)}
    for key in dir(kind):
        protocol = re.fullmatch(r"__(a?(enter|exit|iter|next)|len)__", key)
        if protocol or not key.startswith("_"):
            found.add(f"{name}.{key}")
            if inspect.isfunction(member := getattr(kind, key)):
                found |= _parameters(f"{name}.{key}", member)
    return {entry for entry in found if not re.search(r"\._[a-z]|[( ](self|_\w*)\)", entry)}


def python_names():
    package = importlib.import_module("paceline")
    found = {"paceline.__version__"} if package.__version__ else set()
    flags = package.EngineArgs.add_cli_args(argparse.ArgumentParser()).format_usage()
    found |= {f"add_cli_args {flag}" for flag in re.findall(r"--[\w-]+", flags)}
    for name in package.__all__:
        kind = getattr(package, name)
        found |= {f"{m}.{name}" for m in MODULES if hasattr(importlib.import_module(m), name)}
        found |= _members(name, kind) if inspect.isclass(kind) else set()
    return found
