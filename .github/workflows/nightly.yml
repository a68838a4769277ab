name: Nightly

on:
  schedule:
    - cron: '17 2 * * *'
  workflow_dispatch:

permissions:
  contents: read

jobs:
  lanes:
    runs-on: ubuntu-24.04
    outputs:
      names: ${{ steps.list.outputs.names }}
    steps:
      - uses: actions/checkout@v7
      - id: list
        run: echo "names=$(ci/nightly --list | jq --raw-input . | jq --slurp --compact-output .)" >>"$GITHUB_OUTPUT"

  lane:
    needs: lanes
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        name: ${{ fromJSON(needs.lanes.outputs.names) }}
    # The lanes install Debian's packages, and make network namespaces.
    container:
      image: debian:12
      options: --privileged --init
    steps:
      - run: apt-get update && apt-get install --yes bzip2 ca-certificates curl git python3-venv
      - uses: actions/checkout@v7
      - run: git config --global --add safe.directory '*'
      - uses: mamba-org/setup-micromamba@v3
      - run: ci/nightly "$LANE"
        env:
          LANE: ${{ matrix.name }}
