"""Turns the forms that a prompt may take into a request's fields."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from ._json import wrong_type
from .sampling_params import SamplingParams

Conversation: TypeAlias = Sequence[Mapping[str, Any]]
Prompt: TypeAlias = str | Sequence[int] | Conversation | Mapping[str, Any]
Prompts: TypeAlias = Prompt | Iterable[Prompt]
ManyParams: TypeAlias = SamplingParams | Sequence[SamplingParams] | None

_CHAT_KEYS = {
    "messages",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "chat_template_kwargs",
    "add_generation_prompt",
    "continue_final_message",
    "parse_special_tokens",
    "template_date",
    "reasoning_effort",
}


def is_message(value: object) -> bool:
    return isinstance(value, Mapping) and ("role" in value or "content" in value)


def as_list(value: Any, name: str, expected: str) -> list[Any]:
    if isinstance(value, str | bytes | bytearray | Mapping):
        raise wrong_type(name, expected, value)
    try:
        items = iter(value.tolist() if hasattr(value, "tolist") else value)
    except TypeError:
        raise wrong_type(name, expected, value) from None
    return list(items)


def list_prompts(prompts: Prompts) -> list[Prompt]:
    if isinstance(prompts, str | Mapping):
        return [prompts]
    items = as_list(prompts, "prompts", "a prompt or a list of prompts")
    is_one = items and (isinstance(items[0], numbers.Integral) or is_message(items[0]))
    return [items] if is_one else items


def prompt_fields(prompt: Prompt) -> dict[str, Any]:
    if isinstance(prompt, str):
        return {"prompt": prompt}
    if not isinstance(prompt, Mapping):
        items = as_list(prompt, "prompt", "text, token ids, a list of messages or a dict")
        prompt = {"messages" if items and is_message(items[0]) else "prompt_token_ids": items}

    fields = {key: value for key, value in prompt.items() if value is not None}
    known = _CHAT_KEYS if "messages" in fields else {"prompt", "prompt_token_ids"}
    if unknown := fields.keys() - known - {"cache_salt"}:
        raise ValueError(f"prompt has the key {unknown.pop()!r}; it may have {sorted(known)}")
    if not isinstance(fields.get("prompt", ""), str):
        raise wrong_type("prompt", "text", fields["prompt"])
    if "prompt_token_ids" in fields:
        if "prompt" in fields:
            raise ValueError("give prompt or prompt_token_ids, not both")
        ids = as_list(fields.pop("prompt_token_ids"), "prompt_token_ids", "a list of integers")
        if ids and not isinstance(ids[0], numbers.Integral):
            raise wrong_type("each of a prompt's token ids", "an integer", ids[0])
        fields["prompt"] = ids
    return fields


def params_fields(params: SamplingParams | None) -> dict[str, Any]:
    if params is None:
        params = SamplingParams()
    if not isinstance(params, SamplingParams):
        raise wrong_type("sampling_params", "a SamplingParams", params)
    return params._request_fields()


def many_params_fields(params: ManyParams, count: int) -> list[dict[str, Any]]:
    if params is None or isinstance(params, SamplingParams):
        return [params_fields(params)] * count
    items = as_list(params, "sampling_params", "a SamplingParams, or one for each prompt")
    if len(items) != count:
        raise ValueError(f"sampling_params has {len(items)} entries, for {count} prompts")
    return [params_fields(item) for item in items]
