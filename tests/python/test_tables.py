"""Tables through `paceline batch --prompt`, written and read back by Python's csv module."""

import csv
import io
import json
import random
import subprocess
from pathlib import Path

import pytest

from commands import from_jsonl, run, run_batch, to_jsonl
from word_scripts import make_word_script_model

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
FLAGS = ["--threads", 1, "--max-tokens", 12, "--seed", 1]
PROMPT = "Sort {Id}: {Body}"
ROWS = [
    ["Id", "Body", "Note"],
    ["1", 'A 5" disk, café; 3 €', ""],
    ["2", "Two\nlines\twith {Id} and {{braces}}", "=1+1"],
    ["3", "", "no body"],
]
ADDED = ["output", "finish_detail", "error"]


def to_csv(rows, **options):
    text = io.StringIO()
    csv.writer(text, **({"lineterminator": "\n"} | options)).writerows(rows)
    return text.getvalue()


def from_csv(data, **options):
    return list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""), **options))


@pytest.fixture
def table(paceline, tiny_llama, tmp_path):
    """Runs a table, and returns the process with the output's bytes as `written`."""

    def run_table(data, *flags, prompt=PROMPT, to="out.csv", status=0, model=tiny_llama):
        source, output = tmp_path / "in put", tmp_path / to
        source.write_bytes(data.encode() if isinstance(data, str) else data)
        files = ["-i", source, "-o", output, "--prompt", prompt]
        done = run(paceline, "batch", model, *files, *FLAGS, *flags)
        assert done.returncode == status, done.stderr
        done.written = output.read_bytes() if output.exists() else None
        return done

    return run_table


def chat_answers(paceline, model, questions, system=()):
    chats = [{"messages": [*system, {"role": "user", "content": text}]} for text in questions]
    choices = [line["choices"][0] for line in run_batch(paceline, model, chats, *FLAGS).lines]
    return [[choice["message"]["content"], choice["finish_detail"], ""] for choice in choices]


@pytest.fixture(scope="module")
def answers(paceline, tiny_llama):
    """What the rows get when they are written out as chat requests."""
    found = chat_answers(paceline, tiny_llama, [f"Sort {row[0]}: {row[1]}" for row in ROWS[1:]])
    assert len({answer[0] for answer in found}) == len(found)
    return found


def test_rows_are_chats_and_keep_their_columns(table, answers):
    expected = [row + added for row, added in zip(ROWS, [ADDED, *answers], strict=True)]
    assert from_csv(table(to_csv(ROWS)).written) == expected
    assert from_csv(table(to_csv(ROWS), to="out.TSV").written, delimiter="\t") == expected
    assert from_csv(table(to_csv(ROWS), "--limit", 1).written) == expected[:2]
    objects = [dict(zip(expected[0], row, strict=True)) | {"error": None} for row in expected[1:]]
    assert from_jsonl(table(to_csv(ROWS), to="out.jsonl").written) == objects


SAVED = {
    "semicolons": to_csv(ROWS, delimiter=";"),
    "tabs": to_csv(ROWS, delimiter="\t"),
    "all quoted, with a mark": to_csv(ROWS, quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "crlf, also in cells": to_csv(ROWS).replace("\n", "\r\n"),
    "cr": to_csv(ROWS).replace("\n", "\r"),
    "no last newline": to_csv(ROWS).rstrip("\n"),
    "utf-16": to_csv(ROWS, delimiter="\t").encode("utf-16"),
    "windows-1252": to_csv(ROWS, delimiter=";").encode("cp1252"),
    "empty rows": to_csv([[], ROWS[0], ["", " ", ""], *ROWS[1:], [], ["", "", ""]]),
    "titles": to_csv([["Body", "", ""], ["Exported, today", "by me"], [], *ROWS]),
    "a sep line": "sep=;\n" + to_csv(ROWS, delimiter=";"),
    "other names": to_csv([[" ID", "body\xa0", "Note"], *ROWS[1:]]),
    "ragged": to_csv([ROWS[0], ROWS[1][:2], ROWS[2] + ["", ""], ROWS[3]]),
    "json lines": to_jsonl(dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]),
    "a json array": json.dumps(
        [{"id": int(r[0]), "body": r[1] or None} for r in ROWS[1:]], indent=1
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_gives_the_same_answers_however_it_was_saved(table, answers, form):
    done = table(SAVED[form])
    assert [row[-3:] for row in from_csv(done.written)] == [ADDED, *answers]
    assert done.written.startswith(b"\xef\xbb\xbf") == ("mark" in form or form == "utf-16")
    assert ("Windows-1252" in done.stderr) == (form == "windows-1252")


@pytest.mark.parametrize("delimiter", ",;\t")
def test_random_cells_come_back_as_they_were(table, delimiter):
    draw = random.Random(delimiter)
    letters = ',;\t"\n\r {}é😀a'
    cells = ["".join(draw.choices(letters, k=draw.randrange(6))) for _ in range(600)]
    rows = [ROWS[0], *([str(i), *cells[2 * i : 2 * i + 2]] for i in range(300))]
    written = table(to_csv(rows, delimiter=delimiter, lineterminator="\r\n")).written
    assert [row[:3] for row in from_csv(written)] == rows


def test_one_column_keeps_its_unquoted_commas(table):
    rows = from_csv(table('Body\nyes, please; now\n"a\nb"\n', prompt="{Body}").written)
    assert [row[0] for row in rows] == ["Body", "yes, please; now", "a\nb"]


def test_a_space_after_each_delimiter_is_not_the_cells(table):
    typed, clean = 'Id, Body\n1, plain\n2, "a, b"\n', 'Id,Body\n1,plain\n2,"a, b"\n'
    ours, expected = ([row[2:] for row in from_csv(table(t).written)] for t in (typed, clean))
    assert ours == expected


def test_the_system_file_and_literal_braces_reach_the_model(table, paceline, tiny_llama, tmp_path):
    (tmp_path / "rules").write_bytes("Be\r\nbrief.\r\n".encode("utf-8-sig"))
    prompt = '{{Id}} {"a": {"b": {Id}}} {}'
    written = table("Id\n7\n", "--system-file", tmp_path / "rules", prompt=prompt).written
    system = [{"role": "system", "content": "Be\nbrief."}]
    expected = chat_answers(paceline, tiny_llama, ['{Id} {"a": {"b": 7}} {}'], system)
    assert [row[1:] for row in from_csv(written)[1:]] == expected


def test_objects_keep_their_values_and_late_keys(table):
    data = '{"Id": 1.10, "Body": [1], "output": 123456789012345678901234567890}\n' * 40
    data += '{"Body": "b", "Id": 2, "late": true}\n'
    lines = table(data, to="out.jsonl").written.decode().splitlines()
    assert lines[0].startswith(data.splitlines()[0][:-1] + ',"output_2":')
    rows = from_csv(table(data).written)
    assert rows[0][:5] == ["Id", "Body", "output", "late", "output_2"]
    assert rows[-1][:4] == ["2", "b", "", "true"]


@pytest.mark.parametrize(
    ("data", "prompt", "complaint"),
    [
        (SAVED["semicolons"], "{Text}", "{Text} matches none of the columns 'Id', 'Body', 'Note'"),
        ("A title\n" + SAVED["tabs"], "{Text}", "columns 'Id', 'Body', 'Note'"),
        (SAVED["json lines"], "{Text}", "columns 'Id', 'Body', 'Note'"),
        (to_csv(ROWS), "No slot", "has no {Column}"),
        ("Kind,Text\nBody,a\nb,c\n", "{Body}", "with line 1 as its header"),
        ("body,BODY\na,b\n", "{Body}", "more than one"),
    ],
)
def test_a_wrong_column_fails_before_the_model_loads(table, data, prompt, complaint):
    done = table(data, prompt=prompt, status=2, model="/no/such/model")
    assert complaint in done.stderr
    assert done.written is None


def test_other_mistakes_are_named_before_the_model_loads(table, paceline, tmp_path):
    def complaint(data, *flags, status=2, **options):
        return table(data, *flags, status=status, model="/no/such/model", **options).stderr

    assert "save a workbook as CSV" in complaint(b"PK\3\4\x14\0", status=1)
    assert "neither a header" in complaint("\n\n", status=1)
    assert ".csv, .tsv or .jsonl" in complaint(to_csv(ROWS), to="out.xlsx")
    for schema, cause in [
        ("{", "not valid JSON"),
        ('{"$ref": "#/absent"}', "absent"),
    ]:
        (tmp_path / "schema").write_text(schema)
        said = complaint(to_csv(ROWS), "--json-schema", tmp_path / "schema")
        assert "--json-schema" in said
        assert cause in said
    without_prompt = run(paceline, "batch", "/no/such/model", "-i", EXAMPLES / "tickets.csv")
    assert "needs a --prompt" in without_prompt.stderr


@pytest.mark.parametrize(
    ("bad", "kept", "error"),
    [
        (b"9,a,b,c\n", ["9", "a", "b,c"], "4 cells but the header has 3"),
        (b'9,"open\n', ["9", '"open', ""], "a quote is never closed"),
        (b"9,\x81,\n", ["9", "\ufffd", ""], "neither UTF-8 nor Windows-1252"),
        (b"9,%b,\n" % (b"x " * 600), ["9", "x " * 600, ""], "maximum context length"),
    ],
)
def test_a_bad_row_harms_no_other(table, answers, bad, kept, error):
    *good, last = from_csv(table(to_csv(ROWS).encode() + bad, status=1).written)[1:]
    assert [row[3:] for row in good] == answers
    assert last[:5] == [*kept, "", "error"]
    assert last[5].startswith("line 6: ")
    assert error in last[5]


@pytest.mark.parametrize("to", ["out.csv", "out.jsonl"])
def test_resuming_from_any_byte_gives_the_whole_file(table, tmp_path, to):
    data = to_csv([*ROWS[:2], ["9", "a", "b", "c"], *ROWS[2:]]).encode("utf-8-sig")
    whole = table(data, to=to, status=1).written
    ends = [at + 1 for at, byte in enumerate(whole) if byte == ord("\n")]
    for size in [0, 2, *ends, *random.Random(0).sample(range(len(whole)), 8)]:
        (tmp_path / to).write_bytes(whole[:size])
        assert table(data, "--resume", to=to, status=1).written == whole
    assert "0 requests" in table(data, "--resume", to=to, status=1).stderr

    for other in [to_csv([ROWS[0], *ROWS[2:]]), data.replace(b"Note", b"Memo"), to_csv(ROWS[:2])]:
        done = table(other, "--resume", to=to, status=1)
        assert "cannot resume" in done.stderr
        assert done.written == whole


def test_a_pipe_is_answered_row_by_row(paceline, tiny_llama, answers):
    command = [paceline, "batch", tiny_llama, "-i", "-", "--prompt", PROMPT, *map(str, FLAGS)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(to_csv(ROWS[:2]).encode())
        process.stdin.flush()
        lines = process.stdout.readline() + process.stdout.readline()
        process.stdin.close()
        assert from_csv(lines + process.stdout.read())[1] == ROWS[1] + answers[0]


def test_answers_stay_text_and_end(table, paceline, tmp_path):
    said = ["=1+1", "+A1", "-A1", "@SUM(1)", " \t=2", "-1.5", "a=b"]
    scripts = {f"<{i}>": [text] for i, text in enumerate(said)}
    scripts |= {"<ponder>": ["<think>hm</think>\n", "yes"], "<loop>": ["again ", "again "]}
    model = make_word_script_model(tmp_path / "model", scripts)
    cues = to_csv([["Cue"], *([cue] for cue in scripts)])
    done = run(paceline, "batch", model, "-i", "-", "--prompt", "{Cue}", stdin=cues)
    outputs = [row[1] for row in from_csv(done.stdout.encode())[1:]]
    assert outputs == [*("'" + text for text in said[:5]), "-1.5", "a=b", "yes", "again " * 256]
    lines = from_jsonl(table(cues, prompt="{Cue}", to="out.jsonl", model=model).written)
    assert [line["output"] for line in lines[:7]] == said


def test_a_schemas_properties_become_columns(paceline, tiny_llama, tmp_path):
    properties = {"Id": {"const": -3}, "error": {"const": "=A1"}, "tags": {"const": ["a", None]}}
    row = {"type": "object", "properties": properties, "required": list(properties)}
    schema = {"$ref": "#/$defs/R", "$defs": {"R": row | {"additionalProperties": False}}}
    (tmp_path / "schema").write_text(json.dumps(schema, indent=2))
    command = [paceline, "batch", tiny_llama, "-i", "-", "--prompt", "{Id}", "--threads", 1]
    command += ["--json-schema", tmp_path / "schema"]

    header, answered = from_csv(run(*command, stdin="Id\n1\n").stdout.encode())
    assert header == ["Id", "Id_2", "error_2", "tags", "finish_detail", "error"]
    assert answered[:4] + answered[5:] == ["1", "-3", "'=A1", '["a",null]', ""]

    done = run(*command, "--max-tokens", 4, stdin="Id\n1\n2\n")
    cut = from_csv(done.stdout.encode())[1]
    assert cut[:5] == ["1", "", "", "", "max_tokens"]
    assert cut[5].startswith("line 2: the JSON was cut short by max_tokens: {")
    assert "2 failed, 2 with JSON cut short" in done.stderr
    assert done.returncode == 1
    assert run(*command, "--stop", "tags", stdin="Id\n1\n").returncode == 2


def test_the_example_runs(paceline, smollm_135m):
    files = ["-i", EXAMPLES / "tickets.csv", "--system-file", EXAMPLES / "rules.txt"]
    files += ["--json-schema", EXAMPLES / "ticket.json", "--format", "jsonl", "--limit", 2]
    done = run(paceline, "batch", smollm_135m, *files, "--prompt", "{Body}", "--temperature", 0)
    assert done.returncode == 0, done.stderr
    teams = json.loads((EXAMPLES / "ticket.json").read_text())["properties"]["team"]["enum"]
    assert [row["team"] in teams for row in from_jsonl(done.stdout)] == [True, True]
