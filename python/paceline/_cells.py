"""The typed cells of a workbook, a Parquet file or a data frame, as text."""

import base64
import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any


def json_text(value: Any) -> str:
    """Compact JSON, in which a number keeps all its digits and a date is an ISO string."""
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays.
        value = value.tolist()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "null"
    if isinstance(value, Decimal) and value.is_finite():
        return f"{value:f}"
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return json.dumps(value)
    if isinstance(value, Mapping):
        members = (f"{json_text(str(key))}:{json_text(item)}" for key, item in value.items())
        return "{" + ",".join(members) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(json_text, value)) + "]"
    text = base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)
    return json.dumps(text, ensure_ascii=False)


def cell_text(value: Any) -> str:
    """What a prompt gets: a string's own text, nothing for a null, and JSON for the rest."""
    text = json_text(value)
    if text.startswith('"'):
        return str(json.loads(text))
    return "" if text == "null" else text


def unique_names(names: Iterable[str]) -> list[str]:
    """As in the command, a name that is taken gets a number."""
    unique: dict[str, None] = {}
    numbers: Counter[str] = Counter()
    for name in names:
        candidate = name
        while candidate in unique:
            numbers[name] += 1
            candidate = f"{name}_{numbers[name] + 1}"
        unique[candidate] = None
    return list(unique)


def arrow_cells(column: Any) -> list[Any]:
    """A column of Arrow's as Python values."""
    if column.type == "float":  # Or 0.1 would become 0.10000000149.
        column = column.cast("string").cast("double")
    try:
        return list(column.to_pylist())
    except (ValueError, OverflowError):  # Python's times have no nanoseconds, and no year 10000.
        return list(column.cast("string").to_pylist())
