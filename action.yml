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
  wheel:
    description: The file or URL of a wheel of et_replay. Without it, one is built once and cached.
    default: ''

runs:
  using: composite
  steps:
    - id: wheel
      if: inputs.wheel == ''
      shell: bash
      run: |
        key=$("$GITHUB_ACTION_PATH/ci/gate-setup" key)
        echo "key=et-replay-$key" >>"$GITHUB_OUTPUT"
    - id: cached
      if: inputs.wheel == ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/et-replay/wheel
        key: ${{ steps.wheel.outputs.key }}
    - shell: bash
      env:
        WHEEL: ${{ inputs.wheel }}
      run: |
        "$GITHUB_ACTION_PATH/ci/gate-setup" install "$RUNNER_TEMP/et-replay" "$WHEEL"
    # Before the gate, since a job that fails saves no cache at its end.
    - if: inputs.wheel == '' && steps.cached.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/et-replay/wheel
        key: ${{ steps.wheel.outputs.key }}
    - shell: bash
      # Through variables, so that no input is read as shell code.
      env:
        TRACE: ${{ inputs.trace }}
        BASELINE: ${{ inputs.baseline }}
        LEVEL: ${{ inputs.level }}
        FLAGS: ${{ inputs.flags }}
      run: |
        site=$RUNNER_TEMP/et-replay/site
        export PATH=$site/bin:$PATH PYTHONPATH=$site${PYTHONPATH:+:$PYTHONPATH}
        read -ra flags <<<"$FLAGS"
        "$GITHUB_ACTION_PATH/ci/gate" "$RUNNER_TEMP/et-conformance" --trace "$TRACE" \
          --level "$LEVEL" ${BASELINE:+--baseline "$BASELINE"} "${flags[@]}"
    - if: always()
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact }}
        path: ${{ runner.temp }}/et-conformance
