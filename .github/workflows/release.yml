name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  check:
    uses: ./.github/workflows/ci.yml

  build:
    strategy:
      matrix:
        include:
          - {target: x86_64-unknown-linux-musl, runner: ubuntu-24.04}
          - {target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm}
          - {target: x86_64-apple-darwin, runner: macos-15-intel}
          - {target: aarch64-apple-darwin, runner: macos-15}
          - {target: x86_64-pc-windows-msvc, runner: windows-2025}
          - {target: aarch64-pc-windows-msvc, runner: windows-11-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      RUST_TARGET: ${{ matrix.target }}
    steps:
      - name: Keep line endings as they are
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that the tag is the crate's version
        run: test "$GITHUB_REF_NAME" = "$(scripts/release version)"
      - name: Install a C compiler for musl
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          echo "CC_${RUST_TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
      - name: Install Rust
        run: |
          rustup toolchain install stable --no-self-update --profile minimal --target "$RUST_TARGET"
          rustup default stable
      - run: scripts/release build "$RUST_TARGET"
      - name: Run what was packed
        run: |
          mkdir unpacked
          tar -xzf dist/*.tar.gz -C unpacked
          unpacked/kubectl-why_stuck --version
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/*.tar.gz
          if-no-files-found: error

  publish:
    needs: [check, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - run: scripts/release manifest "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
