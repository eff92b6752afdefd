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
  single-gpu:
    description: Whether to answer faults of runs on one GPU too, such as its memory, its driver or the paging file
    default: "false"
  mute:
    description: Causes or rules to say nothing about, separated by commas
    default: ""
  faq:
    description: The project's own pages to link, one CAUSE=URL or RULE=URL on each line
    default: ""
  ask-for-log:
    description: Whether to ask once for the log, when an issue has only a screenshot or a bare ChildFailedError
    default: "false"
  source:
    description: Where reporters can get ddp-watch; by default, the repository of this action
    default: ""
  login:
    description: The account that the token comments as, such as my-app[bot]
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
        DDP_WATCH_BOT_SINGLE_GPU: ${{ inputs.single-gpu }}
        DDP_WATCH_BOT_MUTE: ${{ inputs.mute }}
        DDP_WATCH_BOT_FAQ: ${{ inputs.faq }}
        DDP_WATCH_BOT_ASK_FOR_LOG: ${{ inputs.ask-for-log }}
        DDP_WATCH_BOT_SOURCE: ${{ inputs.source || github.action_repository && format('{0}/{1}', github.server_url, github.action_repository) }}
        DDP_WATCH_BOT_LOGIN: ${{ inputs.login }}
