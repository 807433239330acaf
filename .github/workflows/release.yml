# A tag such as v0.1.0 makes a release, with a wheel and a .deb for each architecture, and the sdist.
# Started by hand on a branch, it only builds and tries them.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    # What is built on Debian 12 needs only glibc 2.34.
    container: debian:12
    steps:
      - run: apt-get update -qq && apt-get upgrade -y -qq && apt-get install -y -qq make git python3-venv dpkg-dev
      - uses: actions/checkout@v5
      - name: Build
        run: |
          git config --global --add safe.directory "$PWD"
          make wheel deb MESON_FLAGS=--werror
          dpkg-name --subdir build/dist build/deltabox.deb
      - name: Check the tag and the version
        run: |
          python3 -m venv build/tools
          build/tools/bin/pip install -q auditwheel build
          build/tools/bin/auditwheel show build/dist/*-manylinux_2_34_*.whl | tee build/audit
          grep -q '"manylinux_2_34_' build/audit
          [ "$GITHUB_REF_TYPE" != tag ] || [ "$(build/deltabox --version)" = "deltabox ${GITHUB_REF_NAME#v}" ]
      - if: matrix.runner == 'ubuntu-24.04'
        run: build/tools/bin/python -m build --sdist --outdir build/dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: build/dist

  try:
    needs: build
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          name: ${{ matrix.runner }}
          path: dist
      - name: The .deb, under its AppArmor profile
        run: |
          sudo apt-get update -qq && sudo apt-get install -y -qq python3-venv ./dist/*.deb
          sudo apparmor_parser -r /usr/share/doc/deltabox/apparmor-deltabox
          deltabox doctor
          deltabox daemon stop
      - name: The wheel
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          env -i HOME="$(mktemp -d)" tests/use-wheel dist/*.whl

  publish:
    needs: try
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          cd dist
          sha256sum -- * >../SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes ./* ../SHA256SUMS
