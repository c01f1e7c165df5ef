"""`paceline batch` for xlsx and Parquet.

The compiled command does the job, on JSON lines. This converts the input before it, and the output
after it. The answered rows stay beside the output, so that the job resumes like any other.
"""

from __future__ import annotations

import importlib.util
import itertools
import json
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from . import _table_files as files
from ._cells import json_text, unique_names

_FAILED = 1
_WRONG_CALL = 2
_SIGNATURES = {b"PK\3\4": ".xlsx", b"PAR1\x15": ".parquet"}
_READERS = {".xlsx": "python_calamine", ".parquet": "pyarrow"}
_WRITERS = {".xlsx": "xlsxwriter", ".parquet": "pyarrow"}
_SHORT_FLAGS = {"-i": "--input", "-o": "--output"}
_INPUT_FLAGS = ("--input", "--system-file", "--json-schema", "--chat-template", "--config")
# Those that are read here, and those whose value could look like a flag.
_VALUE_FLAGS = {*_INPUT_FLAGS, "--output", "--prompt", "--format", "--stats"}
_VALUE_FLAGS |= {"--stop", "--choices", "--system"}


class _JobError(Exception):
    def __init__(self, message: str, status: int = _FAILED) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class TypedJob:
    """A call of `batch` that reads or writes a workbook or Parquet."""

    arguments: list[str]
    flags: dict[str, str]
    reads: str | None
    writes: str | None

    @staticmethod
    def of(arguments: list[str]) -> TypedJob | None:
        """None for a call that the compiled command handles by itself."""
        if arguments[:1] != ["batch"] or {"-h", "--help"} & set(arguments):
            return None
        flags = _read_flags(arguments)
        suffix = Path(flags.get("--output", "-")).suffix.lower()
        is_typed = suffix in _WRITERS and "--prompt" in flags and "--format" not in flags
        reads, writes = _kind_of(flags.get("--input", "-")), suffix if is_typed else None
        is_ours = "--input" in flags and (reads or writes)
        return TypedJob(arguments, flags, reads, writes) if is_ours else None

    def run(self, command: Path) -> int:
        """Returns the exit status."""
        try:
            self._check_call()
            with tempfile.TemporaryDirectory(prefix="paceline-") as folder:
                return self._run_in(Path(folder), command)
        except (_JobError, OSError) as error:
            _say(str(error))
            return getattr(error, "status", _FAILED)
        except KeyboardInterrupt:
            _say("interrupted")
            return _FAILED

    def _check_call(self) -> None:
        if "--prompt" not in self.flags:
            advice = "needs a --prompt such as 'Classify: {Column}'"
            raise _JobError(f"{self.flags['--input']} is a table, which {advice}", _WRONG_CALL)
        for library in filter(
            None, [_READERS.get(self.reads or ""), _WRITERS.get(self.writes or "")]
        ):
            if importlib.util.find_spec(library) is None:
                raise _JobError(
                    f"xlsx and Parquet need the extra `tables`, and {library} is missing: "
                    "pip install python-calamine XlsxWriter pyarrow"
                )
        for one, other in itertools.product(("--output", "--stats"), (*_INPUT_FLAGS, "--output")):
            if one != other and _is_same_file(self.flags.get(one), self.flags.get(other)):
                raise _JobError(f"{self.flags[one]} is both {other} and {one}", _WRONG_CALL)

    def _run_in(self, folder: Path, command: Path) -> int:
        source, output = Path(self.flags["--input"]), Path(self.flags.get("--output", "-"))
        table = _read_typed(source, self.reads, self.flags["--prompt"]) if self.reads else None
        if self.writes:
            _check_not_swapped(source, table, output)
        # A flag that is given twice has its later value.
        overrides: list[str] = []
        if table is not None:
            self._check_table(table)
            overrides += ["-i", str(_write_rows(table, folder / source.name))]
        if not self.writes:
            return self._call(command, overrides)[0]

        rows, stats = output.with_name(f"{output.name}.rows"), folder / f"{source.name}.stats"
        overrides += ["-o", str(rows), "--format", "jsonl", "--stats", str(stats)]
        status, was_stopped = self._call(command, overrides)
        # The figures are written last, so without them the rows may be another job's, or a part.
        figures = stats.read_text() if stats.exists() else ""
        if figures and "--stats" in self.flags:
            _write_stats(figures, self.flags["--stats"])
        if was_stopped or '"interrupted"' in figures:
            _say(f"{output} is written once --resume has finished the rows in {rows}")
        elif figures:
            _write_typed(_read_answers(rows, table), output, self.writes, rows)
        return status

    def _check_table(self, table: files.TypedTable) -> None:
        source = self.flags["--input"]
        if not table.lines:
            raise _JobError(f"{source} has no rows below a header")
        for name, count in Counter(table.names).items():
            if count > 1 and files.is_in_prompt(name, self.flags["--prompt"]):
                raise _JobError(f"{source}: {{{name}}} matches more than one column", _WRONG_CALL)
        if self.writes == ".xlsx":
            try:
                files.check_fits_sheet(table)
            except ValueError as error:
                raise _JobError(f"{source} does not fit xlsx: {error}") from None
        for note in table.notes:
            _say(note)

    def _call(self, command: Path, overrides: list[str]) -> tuple[int, bool]:
        """Runs the compiled command. Returns its status, and whether a signal stopped it."""
        end = self.arguments.index("--") if "--" in self.arguments else len(self.arguments)
        arguments = [*self.arguments[:end], *overrides, *self.arguments[end:]]
        # Open descriptors are passed on for the shell's <(...).
        with subprocess.Popen([command, *arguments], close_fds=False) as process:
            before = signal.signal(signal.SIGTERM, lambda *_: process.terminate())
            try:
                status = process.wait()
            except KeyboardInterrupt:
                process.send_signal(signal.SIGINT)  # Only a terminal has sent it to both.
                process.wait()
                return _FAILED, True
            finally:
                signal.signal(signal.SIGTERM, before)
        return (status, False) if status >= 0 else (128 - status, True)


def _say(message: str) -> None:
    print(f"paceline: {message}", file=sys.stderr)


def _read_flags(arguments: list[str]) -> dict[str, str]:
    flags = {}
    words = iter(arguments)
    for word in words:
        if word[:2] in _SHORT_FLAGS:
            name, value = _SHORT_FLAGS[word[:2]], word[2:]
        else:
            name, _, value = word.partition("=")
        if name in _VALUE_FLAGS:
            flags[name] = value or next(words, "")
    return flags


def _kind_of(name: str) -> str | None:
    """By its content. A pipe is left unread."""
    try:
        if name == "-" or not Path(name).is_file():
            return None
        with Path(name).open("rb") as file:
            start = file.read(8)
    except OSError:
        return None  # The compiled command will say why.
    return next((kind for mark, kind in _SIGNATURES.items() if start.startswith(mark)), None)


def _is_same_file(one: str | None, other: str | None) -> bool:
    if not one or not other or "-" in (one, other):
        return False
    if Path(one).is_file() and Path(other).is_file():
        return Path(one).samefile(other)
    return not Path(one).exists() and Path(one).resolve() == Path(other).resolve()


def _read_typed(path: Path, kind: str, prompt: str) -> files.TypedTable:
    try:
        return files.read_xlsx(path, prompt) if kind == ".xlsx" else files.read_parquet(path)
    except Exception as error:  # Each library has errors of its own for a damaged file.
        cause = (str(error).splitlines() or [type(error).__name__])[0]
        raise _JobError(f"cannot read {path} as {kind[1:]}: {cause}") from None


def _check_not_swapped(source: Path, table: files.TypedTable | None, output: Path) -> None:
    """As the compiled command does for the files that it writes itself."""
    if table is not None:
        has_answers = "finish_detail" in table.names
    elif has_answers := source.is_file():
        with source.open("rb") as file:
            has_answers = b"finish_detail" in file.readline(2**24)
    kind = _kind_of(str(output))
    if has_answers and kind and "finish_detail" not in _read_typed(output, kind, "").names:
        raise _JobError(
            f"{source} holds results and {output} does not; are -i and -o swapped? "
            f"If not, remove {output} first",
            _WRONG_CALL,
        )


def _write_rows(table: files.TypedTable, path: Path) -> Path:
    """Each on the line that has its number, so that messages point to the right row."""
    keys = [json_text(name) for name in unique_names(table.names)]
    with path.open("w", encoding="utf-8") as file:
        at = 1
        for line, *cells in zip(table.lines, *table.columns, strict=True):
            members = (f"{key}:{json_text(cell)}" for key, cell in zip(keys, cells, strict=True))
            file.write("\n" * (line - at) + "{" + ",".join(members) + "}")
            at = line
    return path


def _exact_number(text: str) -> float | Decimal:
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)


def _read_answers(rows: Path, table: files.TypedTable | None) -> files.TypedTable:
    """The answered rows, with the input's own typed cells in place of their text."""
    with rows.open("rb") as file:
        answered: list[dict[str, Any]] = [json.loads(r, parse_float=_exact_number) for r in file]
    if table is None:
        table = files.TypedTable([], [])
    kept = set(unique_names(table.names))
    added = [key for key in dict.fromkeys(itertools.chain(*answered)) if key not in kept]
    columns = [column[: len(answered)] for column in table.columns]
    columns += [[row.get(key) for row in answered] for key in added]
    return files.TypedTable([*table.names, *added], columns, arrow=table.arrow)


def _write_typed(table: files.TypedTable, output: Path, kind: str, rows: Path) -> None:
    """The output appears whole or not at all, and an old one is moved aside."""
    target = output.resolve() if output.is_symlink() else output
    with tempfile.TemporaryDirectory(prefix=".paceline-", dir=target.parent) as folder:
        new = Path(folder, target.name)
        try:
            (files.write_xlsx if kind == ".xlsx" else files.write_parquet)(table, new)
        except Exception as error:  # The libraries wrap even a full disk in errors of their own.
            raise _JobError(f"cannot write {output}: {error}; the answers are in {rows}") from None
        if target.exists():
            shutil.copymode(target, new)
            endings = itertools.chain([".old"], (f".old{n}" for n in itertools.count(2)))
            names = (target.with_name(target.name + ending) for ending in endings)
            old = target.rename(next(name for name in names if not name.exists()))
            _say(f"moved the old {output} to {old}")
        new.replace(target)


def _write_stats(figures: str, name: str) -> None:
    if name == "-":
        print(figures, end="")
    else:
        Path(name).write_text(figures)
