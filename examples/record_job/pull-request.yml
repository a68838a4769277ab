# Copy this to .github/workflows in a model's repository, with et_replay as a submodule.
name: Trace gate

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
      - run: torchrun --standalone --nproc-per-node 2 train.py traces
      - uses: ./et_replay
        with:
          trace: traces
          baseline: baseline.json
