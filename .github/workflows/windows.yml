name: Windows
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  package:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95.0
      - run: .ci/release windows
      - uses: actions/upload-artifact@v4
        with:
          name: msi
          path: release/*.msi

  tests:
    runs-on: windows-latest
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95.0
      # The runner's user is an administrator, as the test of giving that up needs.
      - run: cargo test --workspace --locked -- --include-ignored
      - run: cargo run --locked -- demo

  ssh:
    runs-on: windows-latest
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95.0
      - run: cargo install --locked --path node --debug
      - run: .github/workflows/windows-ssh.ps1
        shell: pwsh

  msi:
    needs: package
    runs-on: windows-latest
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: msi
      - name: Install, run and remove
        shell: pwsh
        run: |
          $msi = (Get-Item *.msi).FullName
          $exe = "$env:LOCALAPPDATA\AxiOwl\bin\axiowl.exe"
          function Invoke-Installer($action) {
            $code = (Start-Process msiexec -ArgumentList "$action `"$msi`" /qn /l*v setup.log" -Wait -PassThru).ExitCode
            if ($code -ne 0) { Get-Content setup.log -Tail 100; throw "msiexec $action exited with $code" }
          }
          Invoke-Installer /i
          if ([Environment]::GetEnvironmentVariable('Path', 'User') -notlike '*AxiOwl\bin*') { throw 'not on the PATH' }
          if (-not (Test-Path "$env:LOCALAPPDATA\AxiOwl\bin\axiowl-linux-x86_64")) { throw 'no binary for Linux' }
          & $exe demo
          if ($LASTEXITCODE -ne 0) { throw 'the demo failed' }
          Invoke-Installer /x
          if (Test-Path $exe) { throw 'the program is still there' }
