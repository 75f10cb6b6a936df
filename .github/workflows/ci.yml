name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-latest
    # .ci/run expects Debian and root. Go builds actionlint, and buildah needs the privileges to mount.
    container:
      image: golang:1.25-bookworm
      options: --privileged --init
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7 # zizmor: ignore[unpinned-uses] GitHub's own action, by its major version
        with:
          persist-credentials: false
      - run: git config --system safe.directory "$GITHUB_WORKSPACE"
      # actionlint passes the workflows' scripts to it.
      - run: apt-get update -q && apt-get install -y -q --no-install-recommends shellcheck
      - run: .ci/run
