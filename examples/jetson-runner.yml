# A GitHub Actions workflow that checks pinshim on a self-hosted Jetson. Copy it to
# .github/workflows/ in your repository. Install pinshim on the board first, and put the runner's
# user in the group "video".
#
# It has no pull_request trigger, because that would run strangers' code on your board.
# JetPack 4's glibc is too old for the Node.js that these two actions need: there, run the same two
# commands over SSH from another runner.
name: Jetson

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  selftest:
    runs-on: [self-hosted, linux, ARM64]
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4

      - name: Describe the board
        run: pinshim doctor --json > doctor.json

      - name: Check every strategy on the GPU
        if: ${{ !cancelled() }}
        run: pinshim selftest --junit selftest.xml

      # Your own tests go here, as in: pinshim run -- python3 -m pytest

      - name: Keep the results
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: pinshim
          path: |
            doctor.json
            selftest.xml
