#!/usr/bin/env bash
# Checks the format and lint of all C++ and Python, tests included. `make lint` sets it up.
set -euo pipefail
cd "$(dirname "$0")/.."

status=0
check() {
  echo "== $1" >&2
  "${@:2}" || status=1
}

check_format() {
  find include src tests bench python samples -regex '.*\.\(h\|cpp\|cu\|cuh\|inc\)' -print0 |
    xargs -0 clang-format-14 --dry-run --Werror
}

# The release preset compiles each room as one file, so each heavy header is parsed once a room.
check_tidy() {
  run-clang-tidy-14 -quiet -p build -j "$(nproc)" '\.(cpp|cxx)$' 2>&1 |
    sed -E 's/\x1b\[[0-9;]*m//g; /^clang-tidy-14 |warnings? generated\.$/d'
}

check clang-format check_format
check "ruff format" .venv/bin/python -m ruff format --check --quiet
check "ruff check" .venv/bin/python -m ruff check --quiet
check mypy .venv/bin/python -m mypy
check clang-tidy check_tidy
exit "$status"
