name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: sudo apt-get update -qq && sudo apt-get install -qq iproute2
      # Making namespaces needs root. sudo resets PATH, so it is passed on, or the Python above would not be found.
      # With these variables, a test that lacks its namespaces or the runner's browser fails instead of being skipped.
      - run: >-
          sudo env "PATH=$PATH" "LD_LIBRARY_PATH=$LD_LIBRARY_PATH"
          TESTS_REQUIRE_NAMESPACES=1 TESTS_REQUIRE_CHROMIUM=1 scripts/test

  windows:
    runs-on: windows-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        torch: ["2.5.1", "2.8.0"] # One lacks libuv, and the other gloo's transport too.
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # In a virtual environment, whose python.exe is the stub that users have.
      - run: python -m venv .venv
      - run: .venv\Scripts\python -m pip install . pytest numpy torch==${{ matrix.torch }}
      - run: .venv\Scripts\pytest tests/windows

  macos:
    runs-on: macos-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: scripts/setup torch,dev
      # The other tests fork their ranks, or lay out networks, in ways that need Linux.
      - run: .venv/bin/pytest tests/analyzer tests/planning tests/wrapper tests/windows
