#!/usr/bin/env python3
"""Writes the tables of src/options into the manual and into the Python package's dataclasses.

Readers and type checkers need them as text. Run this after `make python`; with --check it only
names the files that are stale.

In docs/, `<!-- options: TABLE FORM [TOPIC] -->` starts a table and `<!-- end of options -->` ends
it. TABLE is sampling, engine or pooling, and FORM is flags or fields.
"""

import argparse
import json
import re
import sys
import textwrap
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY / "python"))

from paceline._options import Option, option_table  # noqa: E402

NO_LIMIT = 2**31 - 1
DOC_BLOCK = re.compile(r"(<!-- options: ([\w ]+) -->\n)(.*?)(<!-- end of options -->)", re.DOTALL)
PYTHON_BLOCK = re.compile(r"(    # options: (\w+)\b.*?\n)(.*?)(    # end of options)", re.DOTALL)

ANNOTATIONS = {
    "boolean": "bool",
    "integer": "int",
    "number": "float",
    "seed": "int",
    "size": "int | str",
    "word": "str",
    "text": "str",
    "file_text": "str",
    "texts": "str | Sequence[str]",
    "names": "str | os.PathLike[str] | Sequence[str | os.PathLike[str]]",
    "token_ids": "Sequence[int]",
    "token_biases": "Mapping[int, float]",
}
# Where SamplingParams follows vLLM and not the engine.
PYTHON_DEFAULTS = {"max_tokens": 16}


def number(value: float) -> str:
    if value >= 2**30:
        return f"2^{int(value).bit_length() - 1}" if value % 2**30 == 0 else f"{value:,.0f}"
    return f"{value:,.0f}" if value == int(value) else str(value)


def allowed_values(option: Option) -> str:
    if option["words"]:
        return ", ".join(f"`{json.dumps(word)}`" for word in option["words"])
    span = ""
    if option["range"]:
        low, high = option["range"]
        span = f"{number(low)} and up" if high == NO_LIMIT else f"{number(low)} to {number(high)}"
    most = f"up to {number(option['max_entries'])} " if option["max_entries"] else ""
    return {
        "boolean": "`true`, `false`",
        "seed": "64 bits",
        "size": span and f"{span} bytes",
        "texts": f"{most}strings" + (span and f" of {span} bytes"),
        "token_ids": f"{most}token ids",
        "token_biases": f"{most}tokens" + (span and f", {span} each"),
    }.get(option["type"], span)


def meaning(phrase: str, details: str) -> str:
    return f"{phrase}. {details.removesuffix('.')}" if details else phrase


def flag_cells(option: Option) -> list[str]:
    is_spelled_out = option["words"] or option["type"] == "boolean"
    return [
        f"`{' '.join(filter(None, [option['flag'], option['flag_value']]))}`",
        "" if is_spelled_out else allowed_values(option),
        option["default_text"],
        meaning(option["flag_help"], option["details"]),
    ]


def field_cells(option: Option) -> list[str]:
    is_literal = option["type"] in ("boolean", "word") and option["default"] is not None
    return [
        " or ".join(f"`{name}`" for name in [option["name"], *option["aliases"]]),
        allowed_values(option),
        f"`{json.dumps(option['default'])}`" if is_literal else option["default_text"],
        meaning(option["help"], option["details"]),
    ]


def doc_table(table: str, form: str, topic: str | None = None) -> str:
    options = [option for option in option_table(table) if topic in (None, option["topic"])]
    heading, rows = {
        "flags": ("option", [flag_cells(option) for option in options if option["flag"]]),
        "fields": ("field", [field_cells(option) for option in options]),
    }[form]
    lines = [f"| {heading} | range | default | meaning |", "|---|---|---|---|"]
    lines += ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n" + "\n".join(lines) + "\n\n"


def sampling_annotation(option: Option) -> str:
    words = [word for word in option["words"] if isinstance(word, str)]
    if not words:
        return ANNOTATIONS[option["type"]]
    literal = f"Literal{json.dumps(words)}"
    return literal if len(words) == len(option["words"]) else f"bool | {literal}"


def python_field(table: str, option: Option) -> str:
    # EngineArgs leaves every default to the engine.
    default: Any = None
    annotation = ANNOTATIONS[option["type"]]
    if table == "sampling":
        annotation = sampling_annotation(option)
        default = None if option["default"] in ([], {}, "") else option["default"]

    text = meaning(option["help"][0].upper() + option["help"][1:], option["details"]) + "."
    if default is None:
        annotation += " | None"
        text += f" If None: {option['default_text']}." if option["default_text"] else ""
    if table == "sampling":
        default = PYTHON_DEFAULTS.get(option["name"], default)
    text = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", text)
    source = json.dumps(default) if isinstance(default, str) else repr(default)
    docstring = textwrap.fill(f'"""{text}"""', 100, initial_indent="    ", subsequent_indent="    ")
    return f"    {option['name']}: {annotation} = {source}\n{docstring}\n"


def python_fields(table: str, old: str) -> str:
    """A field keeps its place, since callers may give it by position. Python's own are kept."""
    pieces = re.split(r"^(?=    \w+: .* = )", old, flags=re.MULTILINE)
    fields = {piece.split(":")[0].strip(): piece for piece in pieces if piece}
    fields |= {option["name"]: python_field(table, option) for option in option_table(table)}
    return "".join(fields.values())


def rewrite(path: Path) -> str:
    text = path.read_text()
    if path.suffix == ".md":
        return DOC_BLOCK.sub(lambda m: m[1] + doc_table(*m[2].split()) + m[4], text)
    return PYTHON_BLOCK.sub(lambda m: m[1] + python_fields(m[2], m[3]) + m[4], text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="change nothing; fail if stale")
    parser.add_argument("root", nargs="?", type=Path, default=REPOSITORY, help="a checkout")
    arguments = parser.parse_args()
    root = arguments.root
    paths = sorted([*root.glob("docs/**/*.md"), *root.glob("python/paceline/*.py")])
    stale = {path: text for path in paths if (text := rewrite(path)) != path.read_text()}
    for path, text in stale.items():
        if arguments.check:
            print(f"{path.relative_to(root)} is stale: run scripts/write_options.py")
        else:
            path.write_text(text)
            print(f"wrote {path.relative_to(root)}")
    return int(arguments.check and bool(stale))


if __name__ == "__main__":
    sys.exit(main())
