name: ddp-watch
description: Answers issues that report a PyTorch distributed failure, with its cause and its fix
branding:
  icon: activity
  color: orange

inputs:
  token:
    description: A token that may write issues
    default: ${{ github.token }}
  labels:
    description: Labels for an answered issue, separated by commas; {cause} stands for its cause
    default: ""
  skip-label:
    description: Issues with this label are left alone
    default: no-ddp-watch
  login:
    description: The account that an app's token comments as, such as my-app[bot]
    default: ""

# No script here holds an expression. The issue's text reaches the bot only as JSON.
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        python3 -m venv "$RUNNER_TEMP/ddp-watch"
        "$RUNNER_TEMP/ddp-watch/bin/pip" install --quiet --disable-pip-version-check --no-compile "$GITHUB_ACTION_PATH"
    - shell: bash
      run: |
        "$RUNNER_TEMP/ddp-watch/bin/ddp-watch" bot event
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        DDP_WATCH_BOT_LABELS: ${{ inputs.labels }}
        DDP_WATCH_BOT_SKIP_LABEL: ${{ inputs.skip-label }}
        DDP_WATCH_BOT_LOGIN: ${{ inputs.login }}
