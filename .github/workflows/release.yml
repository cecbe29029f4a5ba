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
      - if: runner.os == 'Linux'
        uses: mamba-org/setup-micromamba@v2
      - name: Build the static binary, and its image
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes umoci
          scripts/cross build "$RUST_TARGET"
          layout=$(scripts/image build "$(dpkg --print-architecture)")
          sudo umoci unpack --image "$layout:$GITHUB_REF_NAME" "$RUNNER_TEMP/image"
          sudo chroot "$RUNNER_TEMP/image/rootfs" /bin/sh -ec '/bin/kubectl-why_stuck --version; /bin/echo ok | /bin/wc -c'
      - name: Build
        if: runner.os != 'Linux'
        run: |
          rustup toolchain install stable --no-self-update --profile minimal --target "$RUST_TARGET"
          rustup default stable
          scripts/release build "$RUST_TARGET"
      - name: Run the offline example with what was packed
        run: |
          mkdir unpacked
          tar -xzf dist/*.tar.gz -C unpacked
          status=0
          unpacked/kubectl-why_stuck application/shop -n argocd --from docs/examples/shop.jsonl >report || status=$?
          cat report
          test "$status" = 1
          grep -q controller-down report
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist
          if-no-files-found: error

  publish:
    needs: [check, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
      packages: write
      id-token: write
      attestations: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - uses: mamba-org/setup-micromamba@v2
      - name: Install crane and syft
        run: |
          micromamba create --yes --quiet --channel conda-forge --prefix "$RUNNER_TEMP/tools" crane syft
          echo "$RUNNER_TEMP/tools/bin" >>"$GITHUB_PATH"
      - run: scripts/release manifest "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - run: scripts/release sbom
      - name: Push the image
        id: image
        run: |
          name=ghcr.io/${GITHUB_REPOSITORY,,}
          crane auth login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          digest=$(scripts/image push "$name:$GITHUB_REF_NAME")
          printf 'name=%s\ndigest=%s\n' "$name" "$digest" >>"$GITHUB_OUTPUT"
          rm -r dist/image-*
        env:
          GH_TOKEN: ${{ github.token }}
      - uses: actions/attest-build-provenance@v3
        with:
          subject-name: ${{ steps.image.outputs.name }}
          subject-digest: ${{ steps.image.outputs.digest }}
      - id: provenance
        uses: actions/attest-build-provenance@v3
        with:
          subject-path: dist/*
      - name: Publish
        run: |
          cp "$PROVENANCE" dist/provenance.sigstore.json
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
          PROVENANCE: ${{ steps.provenance.outputs.bundle-path }}
