name: Pull request

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
      - name: Restore compiler and lint results
        uses: actions/cache@v5
        with:
          path: |
            ~/.cache/et_replay/ccache
            ~/.cache/et_replay/tidy
            ~/.cache/et_replay/mypy
          key: ${{ hashFiles('environment.yml') }}-${{ github.sha }}
          restore-keys: ${{ hashFiles('environment.yml') }}-
      - run: .ci/run

  fixtures:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: ./
        with:
          trace: fixtures
          baseline: tests/baselines
          flags: --recursive
