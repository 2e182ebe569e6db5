name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13"]
        sessions: [tests conformance]
        include:
          - { python: "3.11", sessions: lint types docs demo examples }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet # room for torch's CUDA libraries
      - run: python dev.py ${{ matrix.sessions }}

  installs:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        guide: [numpy, pytorch, jax, tensorflow, keras]
        session: [install-3.11, install-3.12, install-3.13, install_from_git, oldest]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.13
            3.12
            3.11
      - run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: python -m pip install nox
      - run: nox --error-on-missing-interpreters -s "${{ matrix.session }}(${{ matrix.guide }})"
