# Copy this and expected.txt to a model's repository, with et_replay as a submodule. The first
# baseline comes from the same recording and et_conformance's --write-baseline.
name: Production-size gate

on: pull_request

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with:
          submodules: true
      - run: pip install torch
      - run: pip wheel ./et_replay --no-deps --wheel-dir wheel && pip install wheel/*.whl
      - run: et_record -o traces --dry-run --world-size 512 --ranks 0 -- python train.py
      - id: wheel
        run: echo "file=$(realpath wheel/*.whl)" >>"$GITHUB_OUTPUT"
      - uses: ./et_replay
        with:
          trace: traces
          baseline: baseline.json
          level: static
          flags: --expect-failures expected.txt
          wheel: ${{ steps.wheel.outputs.file }}
