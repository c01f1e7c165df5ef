"""No value is changed on its way through a table job, unless the job says so."""

import csv
import io
import json

import pytest

from commands import run
from word_scripts import make_word_script_model

LONG = "9400111899223197428490"
NUMBERS = [LONG, "1.10", "-2E+3", "0.12345678901234567890123"]


@pytest.fixture
def ask(paceline, tiny_llama, tmp_path):
    """Runs a job. The process comes back with its output as `written`, and as a CSV's `rows`."""

    def run_job(data, *flags, prompt="{Body}", to="out.csv", schema=None, status=0, model=None):
        (tmp_path / "in").write_text(data)
        flags = ["-i", tmp_path / "in", "-o", tmp_path / to, *flags]
        if prompt:
            flags += ["--prompt", prompt]
        if schema:
            (tmp_path / "schema").write_text(json.dumps(schema))
            flags += ["--json-schema", tmp_path / "schema"]
        limit = ["--max-tokens", 60 if schema else 2]
        done = run(paceline, "batch", model or tiny_llama, "--threads", 1, *limit, *flags)
        assert done.returncode == status, done.stderr
        done.written = (tmp_path / to).read_bytes().decode()
        done.rows = list(csv.reader(io.StringIO(done.written, newline="")))
        return done

    return run_job


def warned_lines(done, about):
    return [int(line.split()[2][:-1]) for line in done.stderr.splitlines() if about in line]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_stray_quotes_are_text(ask, delimiter):
    bodies = ['"Great" product', '"Broken on arrival', "Fine", 'The 24" screen', "ok"]
    rows = [["Id", "Body"], *([str(i), body] for i, body in enumerate(bodies))]
    done = ask("".join(delimiter.join(row) + "\n" for row in rows))
    assert [row[:2] for row in done.rows] == rows
    assert warned_lines(done, "read as written") == [2, 3]


def test_a_valid_cell_that_may_be_several_rows_is_reported(ask):
    done = ask('Id,Body\n1,"two\nlines"\n2,"Broken\n3,Fine\n4,It is 24"\n5,"a, b\nc"\n')
    assert [row[0] for row in done.rows] == ["Id", "1", "2", "5"]
    assert warned_lines(done, "look like rows") == [4]


def test_rows_with_nothing_to_ask_about_are_reported(ask):
    done = ask("Id,Title,Body\n1,,a\n2, ,\n3,b,\n4\n", prompt="{Title} {Body}")
    assert warned_lines(done, "is empty") == [3, 5]
    done = ask('{"Body": null}\n{"Body": 0}\n' + '{"Body": ""}\n' * 20)
    assert warned_lines(done, "is empty") == [1, *range(3, 12)]
    assert done.stderr.count("no more are listed") == 1


@pytest.mark.parametrize("above", ["```json", "// exported", "# exported"])
def test_a_line_above_json_objects_is_only_a_bad_row(ask, above):
    _, bad, good = ask(above + '\n{"Id": 1, "Body": "a"}\n', status=1).rows
    assert (bad[-1][:7], good[:2], good[-1]) == ("line 1:", ["1", "a"], "")


def test_a_model_thinks_only_when_asked_to(ask, tmp_path):
    (tmp_path / "template").write_text("{{ 'x' * 600 if enable_thinking else 'x' }}")
    flags = ["--chat-template", tmp_path / "template"]
    ask("Body\na\n", *flags)
    assert "context" in ask("Body\na\n", *flags, "--reasoning-effort", "high", status=1).stderr


def test_numbers_keep_their_digits_in_prompts_and_cells(ask):
    values = [*NUMBERS, f'[{{"a":{LONG}}}]']
    data = "".join(f'{{"Body": {value}}}\n' for value in values)
    assert [row[0] for row in ask(data).rows[1:]] == values
    shown = ask(data, "--format", "text").written
    assert all(f"> {value}\n" in shown for value in values)


def test_numbers_keep_their_digits_in_ids(ask):
    ids = [*NUMBERS, f"[{LONG}]"]
    lines = [f'{{"id": {one}, "prompt": "a"}}' for one in ids]
    lines += [f'{{"id": {LONG}}}', f'{{"custom_id": {LONG}, "body": {{"prompt": "a"}}}}']
    job = {"prompt": None, "to": "out", "status": 1}
    *plain, wrapped = ask("\n".join(lines), **job).written.splitlines()
    assert [line.split(",")[0] for line in plain] == [f'{{"id":{one}' for one in [*ids, LONG]]
    assert f'"custom_id":{LONG},' in wrapped
    other = "\n".join(lines).replace(LONG, LONG[:-1] + "1", 1)
    assert "line 1" in ask(other, "--resume", **job).stderr.splitlines()[0]


def test_numbers_keep_their_digits_in_answers(ask, tmp_path):
    beyond_64_bits = LONG
    answer = f'{{"n":{beyond_64_bits},"list":[1.10]}}'
    scripts = {"<a>": [answer], "<b>": [answer[:-1] + ',"more":1}']}
    model = make_word_script_model(tmp_path / "model", scripts)
    properties = {"n": {"type": "integer"}, "list": {}}
    schema = {"type": "object", "properties": properties, "additionalProperties": True}
    done = ask("Body\n<a>\n<b>\n", schema=schema, model=model)
    assert [row[1:3] for row in done.rows[1:]] == [[beyond_64_bits, "[1.10]"]] * 2
    assert warned_lines(done, "further keys") == [3]
    assert answer[1:-1] in ask("Body\n<a>\n", schema=schema, model=model, to="out.jsonl").written
    assert ask("Body\n<a>\n", schema={"type": "object"}, model=model).rows[1][1] == answer


def test_an_answer_that_no_column_can_hold_is_kept_in_the_error(ask):
    _, row = ask("Body\na\n", schema={"properties": {"n": {}}, "enum": [[7]]}, status=1).rows
    assert row[-1].startswith("line 2: the answer is no object")
    assert row[-1].endswith("[7]")


def constant(name, value):
    return {"type": "object", "properties": {name: {"const": value}}, "required": [name]}


ALL_OF = constant("kind", "x") | {"allOf": [constant("amount", 7)]}


@pytest.mark.parametrize(
    "schema",
    [
        ALL_OF,
        {"allOf": [constant("kind", "x"), constant("amount", 7)]},
        constant("kind", "x") | {"anyOf": [constant("amount", 7)]},
        constant("kind", "x")
        | {"allOf": [{"$ref": "#/$defs/A"}], "$defs": {"A": ALL_OF["allOf"][0]}},
    ],
)
def test_a_property_gets_its_column_wherever_it_is_declared(ask, schema):
    header, row = ask("Body\na\n", schema=schema).rows
    assert (header[1:3], row[1:3]) == (["kind", "amount"], ["x", "7"])


def test_no_formula_reaches_a_csv_from_json_or_a_schema(ask):
    cells = {"Body": '=HYPERLINK("x")', "@key": " +1", "n": -5, "text": "-5"}
    done = ask(json.dumps(cells), schema=constant("=h", "-x"))
    assert [row[:5] for row in done.rows] == [
        ["Body", "'@key", "n", "text", "'=h"],
        ['\'=HYPERLINK("x")', "' +1", "-5", "-5", "'-x"],
    ]
    line = json.loads(ask(json.dumps(cells), schema=constant("=h", "-x"), to="o.jsonl").written)
    assert line == cells | {"=h": "-x", "finish_detail": "eos", "error": None}


def test_the_widest_table_is_read_and_a_wider_one_refused(ask, paceline, tmp_path):
    header, row = ask("Id,Body" + "," * 16000 + "\n1,a\n").rows
    assert (len(header), row[:3]) == (16005, ["1", "a", ""])
    (tmp_path / "wide").write_text(json.dumps(dict.fromkeys(range(16385), 0)))
    done = run(
        paceline,
        "batch",
        "absent",
        "-i",
        tmp_path / "wide",
        "-o",
        tmp_path / "wide.csv",
        "--prompt",
        "{0}",
    )
    assert "limit of 16384 columns" in done.stderr


@pytest.mark.parametrize(
    ("data", "schema", "written"),
    [
        (
            'Body\n"Great" product\nb\n',
            None,
            "Body,output,finish_detail,error\nGreat product,a,eos,\n",
        ),
        (
            f'{{"Body": "=1", "@n": {LONG}}}\n{{"Body": "b"}}\n',
            None,
            "Body,@n,output,finish_detail,error\n=1,9.400111899223197e+21,a,eos,\n",
        ),
        ("Body\na\nb\n", ALL_OF, "Body,kind,finish_detail,error\na,x,eos,\n"),
        ("Body\na\nb\n", {"allOf": [ALL_OF]}, "Body,output,finish_detail,error\na,{},eos,\n"),
    ],
)
def test_what_release_0_1_wrote_for_such_files_still_resumes(ask, tmp_path, data, schema, written):
    (tmp_path / "out.csv").write_text(written)
    for _ in range(2):
        done = ask(data, "--resume", schema=schema)
        assert done.written.startswith(written)
        assert [(row[0], len(row)) for row in done.rows[2:]] == [("b", len(done.rows[0]))]


def test_so_does_an_id_that_it_rounded(ask, tmp_path):
    (tmp_path / "out").write_text('{"id":9.400111899223197e+21,"choices":[]}\n')
    done = ask(f'{{"id": {LONG}, "prompt": "a"}}\n' * 2, "--resume", prompt=None, to="out")
    assert done.written.splitlines()[1].startswith(f'{{"id":{LONG},')
