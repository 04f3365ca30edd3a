name: macOS
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  tests:
    runs-on: macos-latest
    env:
      # The default folder for temporary files has too long a name for the sockets that tests put there.
      TMPDIR: /tmp
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95.0
      - run: cargo test --workspace --locked
      - run: cargo run --locked -- demo
      - run: linux-packaging/install.sh --user
      - uses: actions/upload-artifact@v4
        with:
          name: axiowl-macos-aarch64
          path: ~/.local/bin/axiowl
