# Untried: this workflow has never run. It builds the kernels on four platforms, and packs them all into one tarball.
name: Package
on:
  workflow_dispatch:
  push:
    tags: ["v*"]
jobs:
  kernels:
    strategy:
      fail-fast: false
      matrix:
        # The oldest systems give addons that load on the most.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: npm ci
      - run: node dist/cli/main.js doctor --build
      - run: npx jest test/kernels test/reproducibility/same-bits --ci
      - uses: actions/upload-artifact@v4
        with:
          name: kernels-${{ matrix.runner }}
          path: prebuilds
          if-no-files-found: error
  tarball:
    needs: kernels
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: actions/download-artifact@v4
        with:
          pattern: kernels-*
          path: prebuilds
          merge-multiple: true
      - run: npm ci && npm pack
      - uses: actions/upload-artifact@v4
        with:
          name: tarball
          path: fedloom-*.tgz
