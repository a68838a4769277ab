name: et_conformance
description: Certify PyTorch execution traces, and compare them with a baseline

inputs:
  trace:
    description: A trace, or a folder with one for each rank
    required: true
  baseline:
    description: A file from --write-baseline; with --recursive among the flags, a folder of them
    default: ''
  level:
    description: static, probe or replay
    default: replay
  flags:
    description: More of et_conformance's flags, separated by spaces
    default: ''
  artifact:
    description: The name of the artifact that holds the HTML, JUnit and JSON reports
    default: et-conformance

runs:
  using: composite
  steps:
    - uses: mamba-org/setup-micromamba@v2
    - uses: actions/cache@v4
      with:
        path: ~/.cache/et_replay/ccache
        key: et-conformance-${{ github.sha }}
        restore-keys: et-conformance-
    - shell: bash
      # Through variables, so that no input is read as shell code.
      env:
        TRACE: ${{ inputs.trace }}
        BASELINE: ${{ inputs.baseline }}
        LEVEL: ${{ inputs.level }}
        FLAGS: ${{ inputs.flags }}
      run: |
        read -ra flags <<<"$FLAGS"
        "$GITHUB_ACTION_PATH/ci/gate" "$RUNNER_TEMP/et-conformance" --trace "$TRACE" \
          --level "$LEVEL" ${BASELINE:+--baseline "$BASELINE"} "${flags[@]}"
    - if: always()
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ runner.temp }}/et-conformance
