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
  build-lint-test:
    runs-on: ubuntu-24.04
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@v5
      - name: Make room for the CUDA toolkit and PyTorch
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Keep compiled objects and clang-tidy's verdicts
        uses: actions/cache@v4
        with:
          path: |
            ~/.cache/ccache
            ~/.cache/tally/tidy
          key: ci-${{ github.sha }}
          restore-keys: ci-
      - run: .ci/run
