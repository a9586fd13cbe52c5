name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        torch: ["2.11.0", "2.14.1"] # The oldest that is supported, and the one that the figures come from
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # .ci/check-install clones it again.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Choose PyTorch
        run: |
          echo "torch==${{ matrix.torch }}" > "$RUNNER_TEMP/constraints.txt"
          echo "PIP_CONSTRAINT=$RUNNER_TEMP/constraints.txt" >> "$GITHUB_ENV"
      - run: .ci/run
        env:
          PIP_NO_CACHE_DIR: "1" # PyTorch twice over would crowd the runner's disk.
