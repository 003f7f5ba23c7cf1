# Copy to .github/workflows/release.yml, beside a farm.toml that has [publish.github].
#
# The runner is only the controller: builds and smoke tests go to the nodes of inventory/.
# It is self-hosted so that it reaches them, and keeps its store and cache between runs.
# Install farm on it once. Do not add `pull_request`: that would run a stranger's farm.toml there.
name: release

on:
  push:
    branches: [main]
    tags: ["v*"]
  workflow_dispatch:

concurrency:
  group: release-${{ github.ref }}

permissions:
  contents: write

jobs:
  release:
    runs-on: [self-hosted, linux]
    timeout-minutes: 720
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # for `version_from = "git describe --tags"`
          persist-credentials: false

      # With no tag, TAG is empty and nothing is uploaded. The report becomes the step's summary.
      - name: Build, test and publish
        run: farm build --release "$TAG"
        env:
          TAG: ${{ github.ref_type == 'tag' && github.ref_name || '' }}
          GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}

      - name: Keep the report
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: |
            dist/report.*
            dist/logs/
