name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - name: Check that the tag names this version
        run: grep --fixed-strings --line-regexp "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Install the tools
        run: |
          rustup default "$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)"
          sudo apt-get update
          sudo apt-get install --yes buildah debian-archive-keyring lintian mmdebstrap podman runc
          python3 -m venv clients/.venv
          clients/.venv/bin/pip install --constraint clients/requirements.txt pytest pytest-asyncio pytest-timeout redis uv
      - run: server/packaging/build
      - name: Install each package, and end a herd
        run: sudo env "PATH=$PATH" clients/.venv/bin/pytest tests/packages
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.runner }}
          path: dist/herdless*

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          path: built
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          # Both processors have built the libraries.
          mkdir release
          for directory in built/*; do cp "$directory"/* release; done
          cd release
          sha256sum herdless* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "herdless ${GITHUB_REF_NAME#v}" --notes "" ./*
