"""Arguments reach the engine as JSON, so that it checks them as it checks the server's."""

import json
from collections.abc import Mapping
from typing import Any


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's and PyTorch's numbers and arrays.
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset | range):
        return sorted(value)
    raise TypeError(f"it holds a {type(value).__name__}")


_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_plain)


def _encode(value: object) -> str:
    text = _encoder.encode(value)
    text.encode()  # Refuses a lone surrogate.
    return text


def to_json(arguments: Mapping[str, object]) -> str:
    """Raises TypeError or ValueError with the name of an argument that JSON cannot hold."""
    try:
        return _encode(arguments)
    except (TypeError, ValueError, RecursionError):
        for name, value in arguments.items():
            try:
                _encode(value)
            except (TypeError, ValueError, RecursionError) as error:
                kind = TypeError if isinstance(error, TypeError) else ValueError
                raise kind(f"{name} cannot be used: {error}") from None
        raise


def wrong_type(name: str, expected: str, value: object) -> TypeError:
    return TypeError(f"{name} must be {expected}, not {type(value).__name__}")
