name: kubectl why-stuck
description: Installs kubectl why-stuck, runs it, and puts its report into the job's summary
branding: {icon: trash-2, color: blue}

inputs:
  args:
    description: >-
      The arguments, such as `--preflight --chart rendered.yaml`. Quotes group words, and nothing is
      expanded. With none, the plugin is only put on PATH
    default: ""
  version:
    description: The release's tag. The default is the version of the action
    default: ""

outputs:
  exit-status:
    description: The plugin's exit status. The step fails unless it is 0
    value: ${{ steps.run.outputs.exit-status }}

runs:
  using: composite
  steps:
    - id: run
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/integrations/github-action.sh"
      env:
        WHY_STUCK_ARGS: ${{ inputs.args }}
        WHY_STUCK_VERSION: ${{ inputs.version }}
        WHY_STUCK_HOME: ${{ github.server_url }}/${{ github.action_repository || github.repository }}
