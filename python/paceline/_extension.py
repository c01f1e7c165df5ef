"""Imports the compiled extension. A checkout without one can still run the command and train."""

import sys
from typing import TYPE_CHECKING, NoReturn

from ._command import binary_folder

__all__ = ["native"]


class _Absent:
    def __init__(self, cause: ImportError) -> None:
        self._cause = cause

    def __getattr__(self, name: str) -> NoReturn:
        raise ImportError(
            "Paceline's extension did not load: in a checkout, run `make python`"
        ) from self._cause


if TYPE_CHECKING:
    from . import _native as native
else:
    sys.modules[__package__].__path__.append(str(binary_folder()))
    try:
        from . import _native as native
    except ImportError as error:
        native = _Absent(error)
