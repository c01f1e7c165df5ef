"""Reads and writes xlsx and Parquet, with the libraries of the extra `tables`."""

from __future__ import annotations

import datetime
import math
import unicodedata
import zipfile
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from ._cells import arrow_cells, cell_text, unique_names

# As for a CSV, the header is among this many rows that are not empty.
_HEAD_ROWS = 30
# Excel's limits.
_MAX_SHEET_ROWS = 2**20 - 1
_MAX_SHEET_COLUMNS = 2**14
_MAX_CELL_CHARACTERS = 2**15 - 1
_MAX_DIGITS = 15

_TIME_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


@dataclass
class TypedTable:
    names: list[str]
    columns: list[list[Any]]
    lines: list[int] = field(default_factory=list)
    """Each row's number in its file, for messages."""
    arrow: Any = None
    """Of Parquet, the table itself, whose types Python's values could not all carry."""
    notes: list[str] = field(default_factory=list)
    """What the user should know about how it was read."""


def read_parquet(path: Path) -> TypedTable:
    import pyarrow.parquet

    with path.open("rb") as file:
        table = pyarrow.parquet.ParquetFile(file).read()
    columns = [arrow_cells(column) for column in table.columns]
    return TypedTable(table.column_names, columns, [*range(1, table.num_rows + 1)], table)


def read_xlsx(path: Path, prompt: str) -> TypedTable:
    """Of the visible sheets, the first that has most of the prompt's columns."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with path.open("rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)
    sheets = {
        sheet.name: _read_sheet(workbook.get_sheet_by_name(sheet.name), prompt)
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    }
    filled = [name for name, sheet in sheets.items() if sheet.names]
    if not filled:
        return TypedTable([], [])
    chosen = max(filled, key=lambda name: _count_in_prompt(sheets[name].names, prompt))
    table = sheets[chosen]
    if len(filled) > 1:
        table.notes.append(f"{path} has {len(filled)} sheets; only {chosen!r} is read")
    if _has_error_cells(path):
        table.notes.append(f"{path} has cells with errors such as #N/A; they are read as empty")
    return table


def _read_sheet(sheet: Any, prompt: str) -> TypedTable:
    if sheet.start is None:
        return TypedTable([], [])
    rows = {
        line: [_sheet_value(cell) for cell in row]
        for line, row in enumerate(sheet.to_python(), 1 + sheet.start[0])
        if any(str(cell).strip() for cell in row)
    }
    header = _find_header(dict(list(rows.items())[:_HEAD_ROWS]), prompt)
    names = [cell_text(cell) for cell in rows.get(header, [])]
    lines = [line for line in rows if line > header]
    return TypedTable(names, [[rows[n][i] for n in lines] for i in range(len(names))], lines)


def _has_error_cells(path: Path) -> bool:
    """Calamine gives them as empty cells, and leaves no sign of it."""
    with zipfile.ZipFile(path) as archive:
        sheets = (name for name in archive.namelist() if name.startswith("xl/worksheets/"))
        return any(b' t="e"' in archive.read(name) for name in sheets)


def _sheet_value(cell: Any) -> Any:
    """A sheet has only one kind of number, and shows 7.0 as 7."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 10**_MAX_DIGITS:
        return int(cell)
    return None if cell == "" else cell


def is_in_prompt(name: str, prompt: str) -> bool:
    """Whether the prompt has `{name}`, regardless of letter case and spaces."""

    def folded(text: str) -> str:
        return "".join(unicodedata.normalize("NFKC", text).lower().split())

    return bool(name.strip()) and folded(f"{{{name}}}") in folded(prompt)


def _count_in_prompt(names: list[str], prompt: str) -> int:
    return sum(is_in_prompt(name, prompt) for name in names)


def _find_header(rows: dict[int, list[Any]], prompt: str) -> int:
    """Only a narrower row passes for a title, so that data is never taken for the header."""
    header, most_found, widest = 0, -1, 0
    for line, row in rows.items():
        names = [name for name in map(cell_text, row) if name.strip()]
        if len(names) <= widest:
            continue
        found = _count_in_prompt(names, prompt)
        if found > most_found or (found == most_found and widest == 1):
            header, most_found = line, found
        widest = len(names)
    return header


def write_parquet(table: TypedTable, path: Path) -> None:
    import pyarrow
    import pyarrow.parquet

    rows = max(map(len, table.columns), default=0)
    kept = [] if table.arrow is None else table.arrow.slice(0, rows).columns
    arrays = [*kept, *map(_arrow_array, table.columns[len(kept) :])]
    metadata = None if table.arrow is None else table.arrow.schema.metadata
    with path.open("wb") as file:
        written = pyarrow.table(arrays, unique_names(table.names), metadata=metadata)
        pyarrow.parquet.write_table(written, file)


def _arrow_array(cells: list[Any]) -> Any:
    """Of the cells' own type if one type holds them all exactly, and otherwise of their text."""
    import pyarrow

    kinds = {type(cell) for cell in cells if cell is not None}
    if kinds == {datetime.date, datetime.datetime}:  # A sheet's midnight reads as a date.
        midnight = datetime.time()
        cells = [
            datetime.datetime.combine(cell, midnight) if type(cell) is datetime.date else cell
            for cell in cells
        ]
    elif len(kinds) != 1 and kinds != {int, float}:
        return _text_array(cells)
    try:
        array = pyarrow.array(cells)
    except (pyarrow.ArrowException, OverflowError):
        return _text_array(cells)
    is_exact = array.to_pylist() == cells and "struct<>" not in str(array.type)
    return array if is_exact else _text_array(cells)


def _text_array(cells: list[Any]) -> Any:
    import pyarrow

    return pyarrow.array([None if cell is None else cell_text(cell) for cell in cells], "string")


def check_fits_sheet(table: TypedTable) -> None:
    """Raises ValueError where a sheet would have to cut something off."""
    rows = max(map(len, table.columns), default=0)
    if rows > _MAX_SHEET_ROWS or len(table.names) > _MAX_SHEET_COLUMNS:
        raise ValueError(
            f"a sheet holds {_MAX_SHEET_ROWS} rows of {_MAX_SHEET_COLUMNS} cells, "
            f"not {rows} of {len(table.names)}"
        )
    for name, column in zip(table.names, table.columns, strict=True):
        for row, cell in enumerate([name, *column]):
            is_long = isinstance(cell, str | bytes | list | dict)
            if is_long and (size := len(cell_text(cell))) > _MAX_CELL_CHARACTERS:
                raise ValueError(
                    f"a sheet's cell holds {_MAX_CELL_CHARACTERS} characters, "
                    f"but row {row} has {size} under {name[:50]!r}"
                )


def write_xlsx(table: TypedTable, path: Path) -> None:
    import xlsxwriter

    check_fits_sheet(table)
    with path.open("wb") as file, xlsxwriter.Workbook(file, {"use_zip64": True}) as workbook:
        sheet = workbook.add_worksheet()
        styles = {k: workbook.add_format({"num_format": v}) for k, v in _TIME_FORMATS.items()}
        sheet.freeze_panes(1, 0)
        for place, (name, column) in enumerate(zip(table.names, table.columns, strict=True)):
            for row, cell in enumerate([name, *column]):
                _write_cell(sheet, (row, place), cell, styles)
            if any(isinstance(cell, datetime.date) for cell in column):
                sheet.set_column(place, place, 19)  # In a narrower one, a date shows as ####.


def _write_cell(sheet: Any, at: tuple[int, int], cell: Any, styles: dict[type, Any]) -> None:
    """Never with `sheet.write`, which takes text for a formula or a link."""
    time_kind = next((kind for kind in styles if isinstance(cell, kind)), None)
    if isinstance(cell, bool):
        sheet.write_boolean(*at, cell)
    elif _is_sheet_number(cell):
        sheet.write_number(*at, float(cell))
    elif time_kind and getattr(cell, "tzinfo", None) is None and getattr(cell, "year", 2000) > 1900:
        sheet.write_datetime(*at, cell, styles[time_kind])
    elif (text := cell_text(cell)).startswith("<r>") and text.endswith("</r>"):
        sheet.write_rich_string(*at, "<", "r", text[2:])  # In one piece, it passes for markup.
    elif text:
        sheet.write_string(*at, text)


def _is_sheet_number(cell: Any) -> bool:
    if isinstance(cell, float):
        return math.isfinite(cell)
    if not isinstance(cell, int | Decimal):
        return False
    return abs(cell) < 10**_MAX_DIGITS and Decimal(f"{float(cell):.{_MAX_DIGITS}g}") == cell
