"""The engine's tables of options, which are declared in src/options."""

import functools
import json
from typing import Any, TypedDict

from ._extension import native


class Option(TypedDict):
    """One row. src/options/option.h explains the fields."""

    name: str
    aliases: list[str]
    type: str
    range: list[float] | None
    max_entries: int | None
    words: list[str | bool]
    default: Any
    default_text: str
    help: str
    details: str
    topic: str
    flag: str | None
    flag_value: str
    flag_help: str
    has_field: bool


@functools.cache
def option_table(name: str) -> list[Option]:
    """The rows of "sampling", "engine" or "pooling"."""
    table: list[Option] = json.loads(native.option_tables())[name]
    return table
