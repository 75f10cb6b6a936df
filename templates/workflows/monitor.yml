# Samples production traces every day, and opens or updates one issue on an alert.
# Copy it to .github/workflows/, and add two secrets: LANGSMITH_API_KEY, and GATE_HISTORY_KEY, a long random passphrase.
name: gate-monitor

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions: {}

# Two runs at once would each save a history without the other's traces.
concurrency:
  group: gate-monitor
  cancel-in-progress: false

env:
  # Or a file or folder of traces, which a step of your own exports. Exports may overlap.
  SOURCE: langsmith:production

jobs:
  monitor:
    name: Monitor production
    runs-on: ubuntu-latest
    permissions:
      contents: read
      issues: write # the alert
    steps:
      - uses: actions/checkout@v7 # zizmor: ignore[unpinned-uses] GitHub's own action, by its major version
        with:
          persist-credentials: false

      # Replace REPLACE_ME with the account that holds your copy of gate.
      - name: Install gate
        run: pipx install "git+https://github.com/REPLACE_ME/agent-release-gate@main"

      - uses: actions/cache/restore@v5 # zizmor: ignore[unpinned-uses] GitHub's own action, by its major version
        with:
          path: ${{ runner.temp }}/history.db.gpg
          key: gate-history.${{ github.run_id }}.${{ github.run_attempt }}
          restore-keys: gate-history.

      # Any pull request's workflow can read the default branch's caches, so the history is kept encrypted.
      - name: Unlock the history
        id: unlock
        env:
          KEY: ${{ secrets.GATE_HISTORY_KEY }}
        run: |
          : "${KEY:?add the secret GATE_HISTORY_KEY}"
          cd "$RUNNER_TEMP"
          if [ -f history.db.gpg ]; then
            printenv KEY | gpg --batch --quiet --passphrase-fd 0 --output history.db --decrypt history.db.gpg
          fi

      - name: Monitor
        env:
          GITHUB_TOKEN: ${{ github.token }}
          LANGSMITH_API_KEY: ${{ secrets.LANGSMITH_API_KEY }}
          # The judge's key goes here too, if gate.yaml has a judge.
        run: gate monitor "$SOURCE" --history "$RUNNER_TEMP/history.db" --issue

      - name: Lock the history
        id: lock
        if: ${{ !cancelled() && steps.unlock.outcome == 'success' }}
        env:
          KEY: ${{ secrets.GATE_HISTORY_KEY }}
        run: |
          cd "$RUNNER_TEMP"
          printenv KEY | gpg --batch --yes --passphrase-fd 0 --output history.db.gpg --symmetric history.db

      - uses: actions/cache/save@v5 # zizmor: ignore[unpinned-uses] GitHub's own action, by its major version
        if: ${{ !cancelled() && steps.lock.outcome == 'success' }}
        with:
          path: ${{ runner.temp }}/history.db.gpg
          key: gate-history.${{ github.run_id }}.${{ github.run_attempt }}

      # For `gate review` and `gate promote` on a reviewer's machine, and as a backup: GitHub may drop a cache.
      - uses: actions/upload-artifact@v7 # zizmor: ignore[unpinned-uses] GitHub's own action, by its major version
        if: ${{ !cancelled() && steps.lock.outcome == 'success' }}
        with:
          name: gate-history
          path: ${{ runner.temp }}/history.db.gpg
          retention-days: 14
          overwrite: true
