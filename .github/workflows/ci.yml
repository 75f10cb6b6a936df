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
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7 # zizmor: ignore[unpinned-uses] GitHub's own action, by its major version
        with:
          persist-credentials: false
      - name: Provide micromamba, which installs actionlint
        run: |
          "$CONDA/bin/conda" create --yes --quiet --prefix "$RUNNER_TEMP/mamba" --override-channels -c conda-forge micromamba
          sudo cp "$RUNNER_TEMP/mamba/bin/micromamba" /usr/local/bin/
      - uses: actions/setup-python@v6 # zizmor: ignore[unpinned-uses] GitHub's own action, by its major version
        with:
          python-version: "3.11"
      # As root, because it installs Debian's packages and builds the image.
      - run: sudo env "PATH=$PATH" .ci/run
