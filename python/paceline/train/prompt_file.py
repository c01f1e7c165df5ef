"""Reads the file of `--prompts`."""

import codecs
import json
from pathlib import Path

from .errors import TrainingError

# A chat's messages, or text to continue.
Prompt = list[dict[str, str]] | str


def read_prompts(path: Path) -> dict[int, Prompt]:
    """By line number. Each line is a request as for `paceline batch`, or a user's message."""
    data = path.read_bytes()
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise TrainingError(f"{path} is not UTF-8 or UTF-16: see byte {error.start}") from error
    is_json = path.suffix.lower() in (".jsonl", ".json") or text.lstrip().startswith('{"')
    prompts: dict[int, Prompt] = {}
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        if not line.strip():
            continue
        try:
            prompts[number] = _parse_request(line) if is_json else user_message(line.strip())
        except (ValueError, RecursionError) as error:
            raise TrainingError(f"{path}, line {number}: {error}") from error
    if (count := len(set(map(str, prompts.values())))) < 2:
        raise TrainingError(f"{path} needs 2 different prompts, one to hold out, and has {count}")
    return prompts


def user_message(text: str) -> Prompt:
    return [{"role": "user", "content": text}]


def _parse_request(line: str) -> Prompt:
    try:
        request = json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"expected JSON: {error.msg} at column {error.colno}") from error
    match request.get("body", request) if isinstance(request, dict) else None:
        case {"messages": [_, *_] as messages}:
            return [_parse_message(message) for message in messages]
        case {"prompt": str(prompt)} if prompt:
            return prompt
    raise ValueError("expected an object with a list in `messages` or text in `prompt`")


def _parse_message(message: object) -> dict[str, str]:
    match message:
        case {"role": str(role), "content": str(content)}:
            return {"role": role, "content": content}
    raise ValueError("expected each message to have text in `role` and `content`")
