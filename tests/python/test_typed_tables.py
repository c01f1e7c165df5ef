"""xlsx and Parquet through the package's command, with openpyxl as the oracle."""

import csv
import datetime as dt
import json
import os
import signal
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from commands import from_jsonl, run

PACKAGE = Path(__file__).resolve().parents[2] / "python"
MAIN = "from paceline._command import main; main()"
ADDED = ["output", "finish_detail", "error"]
SHEET = [
    ["Id", "Body", "Paid", "When", "Open", "Code", "Note", "Note"],
    [1, "café\nbar", 2.5, dt.datetime(2024, 2, 1, 9, 30), True, "007", "=1+1", "<r>a</r>"],
    [2, "http://a.example", 3, dt.datetime(2024, 3, 1), False, 8, None, dt.time(9, 5)],
]


@pytest.fixture
def command(tiny_llama, build_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(PACKAGE), os.pathsep)
    monkeypatch.setenv("PACELINE_BUILD_DIR", str(build_dir))

    def arguments(source, output, *flags, prompt="{Id}: {Body}", model=tiny_llama, main=MAIN):
        job = ["-i", source, f"--output={output}", "--prompt", prompt, "--threads", 1, "--seed", 1]
        return [
            *map(str, [sys.executable, "-c", main, "batch", model, *job, "--max-tokens", 3, *flags])
        ]

    return arguments


@pytest.fixture
def batch(command):
    def run_job(*arguments, status=0, **options):
        done = run(*command(*arguments, **options))
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run_job


def save_sheet(name, rows, further_sheet=False):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for row in book.active.iter_rows():
        for cell in row:
            if cell.data_type == "f":
                cell.data_type = "s"
    if further_sheet:
        book.create_sheet("Cover", 0).append(["Exported today", "#N/A"])
        book.create_sheet("Unused", 0)
        book.active = 2
    book.save(name)


def load_sheet(name):
    with Path(name).open("rb") as file:
        rows = list(openpyxl.load_workbook(file).active.iter_rows())
    assert all(cell.data_type != "f" and not cell.hyperlink for row in rows for cell in row)
    return [[cell.value for cell in row] for row in rows]


def test_a_workbook_keeps_its_cells_and_their_types(batch):
    save_sheet("in.xlsx", [[], ["Tickets"], [], SHEET[0], SHEET[1], [], SHEET[2]], True)
    done = batch("in.xlsx", "out.xlsx", "--choices", "a,b")
    assert "has 2 sheets; only 'Sheet' is read" in done.stderr
    assert "#N/A" in done.stderr
    header, *rows = load_sheet("out.xlsx")
    assert header == [*SHEET[0], "output", "probability", *ADDED[1:]]
    assert repr([row[:8] for row in rows]) == repr(SHEET[1:])

    with Path("in.csv").open("w", newline="") as file:
        csv.writer(file).writerows(row[:2] for row in SHEET)
    plain = from_jsonl(batch("in.csv", "-", "--choices", "a,b", "--format", "jsonl").stdout)
    assert [row[8:] for row in rows] == [list(row.values())[2:] for row in plain]


def test_a_workbook_becomes_csv_or_parquet(batch):
    save_sheet("in.xlsx", [*SHEET, [], [None, None, 4]])
    assert "line 5: every cell" in batch("in.xlsx", "out.csv").stderr
    with Path("out.csv").open(newline="") as file:
        first = list(csv.reader(file))[1]
    assert first[:7] == ["1", "café\nbar", "2.5", "2024-02-01 09:30:00", "true", "007", "'=1+1"]

    batch("in.xlsx", "out.parquet", "--limit", 2)
    table = pyarrow.parquet.read_table("out.parquet")
    kinds = ["int64", "string", "double", "timestamp[us]", "bool", *["string"] * 6]
    assert [str(kind) for kind in table.schema.types] == kinds
    assert table["When"].to_pylist() == [row[3] for row in SHEET[1:]]
    assert table["Code"].to_pylist() == ["007", "8"]


ARROW = pyarrow.table(
    {
        "Id": pyarrow.array([2**63 + 1, 5], "uint64"),
        "Body": pyarrow.array(["a", "b"]).dictionary_encode(),
        "Price": pyarrow.array([Decimal("1234567890123456789.10"), Decimal("0.10")]),
        "Share": pyarrow.array([0.1, float("inf")], "float32"),
        "At": pyarrow.array([1, None], pyarrow.timestamp("ms", "UTC")),
        "Day": [dt.date(1850, 1, 2), dt.date(2024, 2, 29)],
        "Tags": [[{"k": 1}], []],
    }
)


def test_parquet_keeps_its_types_and_a_schemas(batch):
    pyarrow.parquet.write_table(ARROW, "in")
    wanted = {"n": 7, "x": 0.5, "ok": True, "list": ["a"], "mixed": [1, "a"]}
    properties = {name: {"const": value} for name, value in wanted.items()}
    schema = {"type": "object", "properties": properties, "required": list(wanted)}
    Path("schema").write_text(json.dumps(schema))
    batch("in", "out.parquet", "--json-schema", "schema", "--max-tokens", 99)
    table = pyarrow.parquet.read_table("out.parquet")
    assert table.select(ARROW.column_names).equals(pyarrow.parquet.read_table("in"))
    assert repr(table.select(list(wanted)).to_pylist()) == repr([wanted | {"mixed": '[1,"a"]'}] * 2)


def test_parquet_reaches_prompts_and_sheets_with_all_its_digits(batch):
    pyarrow.parquet.write_table(ARROW, "in.parquet")
    texts = ["9223372036854775809", "a", "1234567890123456789.10", "0.1"]
    texts += ["1970-01-01 00:00:00.001000+00:00", "1850-01-02", '[{"k":1}]']
    prompt = "|".join(f"{{{name}}}" for name in ARROW.column_names)
    shown = batch("in.parquet", "-", "--format", "text", prompt=prompt).stdout
    assert shown.startswith(f"> {'|'.join(texts)}\n")
    batch("in.parquet", "out.xlsx")
    _, first, second = load_sheet("out.xlsx")
    assert first[:7] == [*texts[:3], 0.1, *texts[4:]]
    assert second[:7] == [5, "b", 0.1, "inf", None, dt.datetime(2024, 2, 29), "[]"]


def test_a_job_resumes_and_loses_no_file(batch):
    save_sheet("in.xlsx", SHEET)
    batch("in.xlsx", "out.xlsx", "--limit", 1)
    batch("in.xlsx", "out.xlsx", "--resume", "--stats", "stats")
    assert sum(json.loads(Path("stats").read_text())["finish_details"].values()) == 1
    assert load_sheet("out.xlsx")[:2] == load_sheet("out.xlsx.old")
    assert len(load_sheet("out.xlsx")) == 3

    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "--seed" in batch("in.xlsx", "out.xlsx", "--resume", "--seed", 2, status=1).stderr
    batch("in.xlsx", "out.xlsx", model="./absent", status=1)
    assert "swapped" in batch("out.xlsx", "in.xlsx", status=2).stderr
    assert "is both" in batch("in.xlsx", "in.xlsx", status=2).stderr
    assert "more than one" in batch("in.xlsx", "new.xlsx", prompt="{note}", status=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 1), (signal.SIGTERM, 143)])
def test_a_stopped_job_writes_no_workbook(command, long_llama, sent, status):
    save_sheet("in.xlsx", SHEET)
    endless = command(
        "in.xlsx", "out.xlsx", "--ignore-eos", "--max-tokens", 10**6, model=long_llama
    )
    with subprocess.Popen(endless, stderr=subprocess.PIPE, text=True) as process:
        while not Path("out.xlsx.rows.fingerprint").exists():
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.01)
        process.send_signal(sent)
        assert "once --resume has finished" in process.stderr.read()
    assert (process.returncode, Path("out.xlsx").exists()) == (status, False)


def test_what_cannot_be_read_or_written_is_one_line(batch):
    Path("damaged").write_bytes(b"PK\3\4 and no more")
    pyarrow.parquet.write_table(pyarrow.table({"Id": [1], "Body": ["x" * 40000]}), "long")
    save_sheet("empty", SHEET[:1])
    without = f"import sys; sys.modules['python_calamine'] = None; {MAIN}"
    for source, main, cause in [
        ("damaged", MAIN, "cannot read damaged as xlsx"),
        ("long", MAIN, "row 1 has 40000 under 'Body'"),
        ("empty", MAIN, "no rows"),
        ("empty", without, "pip install python-calamine"),
    ]:
        [complaint] = batch(source, "out.xlsx", main=main, status=1).stderr.splitlines()
        assert cause in complaint


@pytest.mark.parametrize("flags", [[], ["--prompt", "{Body}"]])
def test_the_plain_command_says_what_to_install(paceline, tmp_path, flags):
    save_sheet(tmp_path / "book", SHEET)
    pyarrow.parquet.write_table(ARROW, tmp_path / "arrow")
    for source, kind in [("book", "xlsx"), ("arrow", "Parquet")]:
        done = run(paceline, "batch", "absent", "-i", tmp_path / source, *flags)
        [complaint] = done.stderr.splitlines()
        assert (done.returncode, done.stdout) == (1, "")
        assert kind in complaint
        assert "pip install '.[tables]'" in complaint
