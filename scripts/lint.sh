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
  find include src tests bench python samples cmake -regex '.*\.\(h\|cpp\|cu\|cuh\|inc\)' -print0 |
    xargs -0 clang-format-14 --dry-run --Werror
}

# Each room is one file, the common headers are parsed once, and release 22 does not search them.
check_tidy() {
  local release=14
  command -v clang-tidy-22 >/dev/null && release=22
  cmake --preset lint --log-level=WARNING -D CMAKE_CXX_COMPILER="clang++-$release" \
    -D Python_EXECUTABLE="$PWD/.venv/bin/python" >/dev/null &&
    cmake --build build-lint --target common_headers test_headers >/dev/null &&
    sed -n 's/^ *"file": "\(.*\)",\?$/\1/p' build-lint/compile_commands.json |
    grep -Ev '/(common|test)_headers\.' |
    xargs -d '\n' -n 1 -P "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
      "clang-tidy-$release" --quiet -p build-lint --config-file=.clang-tidy 2>&1 |
    sed -E '/warnings? generated\.$/d'
}

check clang-format check_format
check "ruff format" .venv/bin/python -m ruff format --check --quiet
check "ruff check" .venv/bin/python -m ruff check --quiet
check mypy .venv/bin/python -m mypy
check clang-tidy check_tidy
exit "$status"
