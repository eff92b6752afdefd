on:
  issues: { types: [opened, edited, reopened] }
  issue_comment:
permissions: { issues: write }
concurrency: ddp-watch-${{ github.event.issue.number }}-${{ github.actor }}
jobs:
  answer:
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/ddp-watch@main
