name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  make:
    name: make ${{ matrix.targets }}
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        targets: [lint test, demo, test-checked, test-packages, test-oldest, test-newest]
    steps:
      - uses: actions/checkout@v6
        with:
          # pip clones the checkout for test-packages.
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          # The last one becomes python3.
          python-version: |
            3.13
            3.11
      # LightGBM needs the OpenMP runtime.
      - run: sudo apt-get update -qq && sudo apt-get install -qq libgomp1
      - run: make ${{ matrix.targets }}

  wheels:
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - if: runner.os == 'macOS'
        run: brew install libomp
      - run: python -m pip install "cibuildwheel>=3"
      - run: python -m cibuildwheel --output-dir wheelhouse
      - uses: actions/upload-artifact@v6
        with:
          name: wheel-${{ matrix.os }}
          path: wheelhouse/*.whl
