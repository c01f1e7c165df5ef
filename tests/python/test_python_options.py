"""Finds each row of the tables in src/options in the command, server, package and manual."""

import argparse
import dataclasses
import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from commands import run, run_batch
from paceline import LLM, EngineArgs, SamplingParams
from paceline._engine_args import native_options, read_options
from paceline._options import option_table
from served import COMPLETIONS
from server_process import ServerProcess

REPOSITORY = Path(__file__).resolve().parents[2]
SCRIPT = REPOSITORY / "scripts" / "write_options.py"
CLASSES = {"sampling": SamplingParams, "engine": EngineArgs}


def out_of_range(table):
    """Each option that has a range, with a value outside it."""
    cases = []
    for option in option_table(table):
        if option["range"]:
            low, high = option["range"]
            value = {
                "integer": int(low) - 1,
                "number": high + 1,
                "size": int(high) + 1,
                "texts": "x" * (int(high) + 1) if option["type"] == "texts" else None,
                "token_biases": {3: high + 1},
            }[option["type"]]
            cases.append((option, value))
    assert cases
    return cases


def refusal(make, *arguments, **keywords):
    with pytest.raises(ValueError, match="must") as raised:
        make(*arguments, **keywords)
    return str(raised.value)


def assert_flag_is_refused(paceline, option, value, expected):
    done = run(paceline, "generate", "no/such/folder/", "a", f"{option['flag']}={value}")
    assert done.returncode == 2
    assert done.stderr.endswith(expected.replace(option["name"], option["flag"], 1) + "\n")


def test_a_sampling_value_is_refused_in_the_same_words_everywhere(paceline, tiny_llama):
    bodies, refusals = [], []
    for option, value in out_of_range("sampling"):
        expected = refusal(SamplingParams, **{option["name"]: value})
        assert expected.startswith(option["name"] + " ")
        if option["flag"]:
            assert_flag_is_refused(paceline, option, value, expected)
        for name in [option["name"], *option["aliases"]] if option["has_field"] else []:
            bodies.append({"prompt": "a", name: value})
            refusals.append(expected)

    lines = run_batch(paceline, tiny_llama, bodies, status=1).lines
    assert [line["error"]["message"].split(": ", 1)[1] for line in lines] == refusals
    with ServerProcess(paceline, tiny_llama) as server:
        errors = [server.json(COMPLETIONS, body, status=400)["error"] for body in bodies]
    assert [error["message"] for error in errors] == refusals


def test_an_engine_value_is_refused_in_the_same_words_everywhere(paceline, tmp_path):
    for option, value in out_of_range("engine"):
        expected = refusal(LLM, tmp_path, **{option["name"]: value})
        assert expected.startswith(option["name"] + " must be from")
        assert_flag_is_refused(paceline, option, value, expected)
        for alias in option["aliases"]:
            assert refusal(LLM, tmp_path, **{alias: value}) == expected


def test_the_command_takes_the_engines_whole_range_and_the_last_value(paceline, tiny_llama):
    flags = ["--temperature=1000", "--threads=5000", "--threads=1", "--max-tokens=0"]
    done = run(paceline, "generate", tiny_llama, "a", *flags)
    assert (done.returncode, done.stdout) == (0, "\n")


@pytest.mark.parametrize("table", CLASSES)
def test_every_flag_has_its_help_and_default(paceline, table):
    shown = " ".join(run(paceline, "generate", "--help").stdout.split()).lower()
    for option in filter(lambda option: option["flag"], option_table(table)):
        default = option["default_text"] and f"(default: {option['default_text']})"
        parts = [option["flag"], option["flag_value"], option["flag_help"], default]
        assert " ".join(filter(None, parts)).lower() in shown


def test_every_engine_option_goes_from_argparse_to_the_extension():
    parser = EngineArgs.add_cli_args(argparse.ArgumentParser())
    for option in option_table("engine"):
        name, flag = option["name"], "--" + option["name"].replace("_", "-")
        words = [flag] if option["type"] == "boolean" else [flag, "7"]
        value = {"boolean": True, "integer": 7, "seed": 7, "number": 7}
        value |= dict.fromkeys(["names", "texts"], ["7"])
        args = EngineArgs.from_cli_args(parser.parse_args(words))
        sent = json.loads(native_options(args, own_thread=False))
        assert sent == {"own_thread": False, name: value.get(option["type"], "7")}
        for alias in option["aliases"]:
            assert read_options({alias: getattr(args, name)}) == args


@pytest.mark.parametrize(
    ("table", "own"),
    [
        ("sampling", {"structured_outputs", "prediction", "cache_salt"}),
        ("engine", {"model", "seed"}),
    ],
)
def test_the_dataclasses_have_the_tables_fields(table, own):
    fields = {field.name for field in dataclasses.fields(CLASSES[table])}
    assert fields == own | {option["name"] for option in option_table(table)}


def test_engine_args_keep_their_released_positions():
    released = (
        "model weights kv_type max_model_len kv_tokens kv_memory max_seqs max_batch_tokens "
        "prefix_cache steps_per_schedule draft draft_tokens device threads isa chat_template seed"
    )
    args = EngineArgs(*released.split())
    assert " ".join(getattr(args, name) for name in released.split()) == released


def test_the_manual_lists_every_row():
    pages = "".join(path.read_text() for path in REPOSITORY.glob("docs/**/*.md"))
    tables = "".join(re.findall(r"<!-- options:.*?<!-- end of options -->", pages, re.DOTALL))
    listed = set(re.findall(r"^\| `([\w-]+)", tables, re.MULTILINE))
    rows = option_table("sampling") + option_table("engine")
    flags = {option["flag"] for option in rows if option["flag"]}
    assert listed >= flags | {option["name"] for option in option_table("sampling")}


def test_what_the_script_writes_is_current():
    done = run(sys.executable, SCRIPT, "--check")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_the_script_finds_and_mends_a_stale_copy(tmp_path):
    page, module = tmp_path / "docs" / "page.md", tmp_path / "python/paceline/_engine_args.py"
    for path in (page, module):
        path.parent.mkdir(parents=True)
    page.write_text("<!-- options: sampling fields -->\n| old |\n<!-- end of options -->\n")
    shutil.copy(REPOSITORY / module.relative_to(tmp_path), module)
    current = module.read_text()
    module.write_text(current.replace("threads: int", "threads: str"))

    done = run(sys.executable, SCRIPT, "--check", tmp_path)
    assert (done.returncode, done.stdout.count("is stale")) == (1, 2)
    assert run(sys.executable, SCRIPT, tmp_path).returncode == 0
    assert module.read_text() == current
    assert "| `temperature` | 0 to 1,000 |" in page.read_text()
    assert "| old |" not in page.read_text()
