# NOT YET RUN: checked by actionlint only. The same targets are run locally on Debian 12.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      UV_TORCH_BACKEND: cpu
    strategy:
      fail-fast: false
      matrix:
        command:
          - bash .ci/run
          - make test-debug
          - make test-packages
          - make test-scaling
    steps:
      - uses: actions/checkout@v5
      - run: ${{ matrix.command }}

  macos:
    runs-on: macos-15
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        target: [test-library, test-debug]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: brew install bash boost cli11 cmake fmt hwloc ninja nlohmann-json openssl pcre2 pkgconf tmux tomlplusplus utf8proc
      - run: make ${{ matrix.target }}
