name: Linux
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  all:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          # The tests build the last release from its commit.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup default 1.95.0 && rustup component add clippy rustfmt
      # Some tests mount disks and install packages, so all run as root.
      - run: sudo --preserve-env=PATH env "PATH=$PATH" "RUSTUP_HOME=$HOME/.rustup" bash -ec '.ci/run; tests/run editors; tests/run packages'
