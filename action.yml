name: deltabox
description: Run a command or a coding agent in a sandbox, and get its changes as a patch
inputs:
  run:
    description: The command, split into words as by a shell, with no expansion
    required: true
  allow:
    description: Hosts and @presets that it may reach, separated by spaces
    default: ""
  timeout:
    description: How long it may take
    default: 30m
  patch:
    description: Where to write the patch
    default: ${{ runner.temp }}/deltabox.patch
outputs:
  sandbox:
    description: The sandbox's name, for later steps that run `deltabox exec`
    value: ${{ steps.run.outputs.sandbox }}
  patch:
    description: The path of the patch
    value: ${{ inputs.patch }}
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        make -C "$GITHUB_ACTION_PATH"
        sudo install "$GITHUB_ACTION_PATH/build/deltabox" /usr/local/bin
        if [ -e /proc/sys/kernel/apparmor_restrict_unprivileged_userns ]; then
          sudo apparmor_parser -r "$GITHUB_ACTION_PATH/packaging/apparmor-deltabox"
        fi
    - id: run
      shell: bash
      env:
        INPUT_RUN: ${{ inputs.run }}
        INPUT_ALLOW: ${{ inputs.allow }}
        INPUT_TIMEOUT: ${{ inputs.timeout }}
        INPUT_PATCH: ${{ inputs.patch }}
      run: '"$GITHUB_ACTION_PATH/scripts/action"'
