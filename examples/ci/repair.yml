# Lets Codex repair a failing build, and offers the patch if the build then passes.
# It expects a copy of deltabox, such as a submodule, in .github/deltabox.
name: repair
on: workflow_dispatch
permissions:
  contents: read
jobs:
  repair:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          submodules: true
      - run: npm install --global @openai/codex
      - id: agent
        uses: ./.github/deltabox
        env:
          CODEX_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        with:
          run: codex exec "make test fails. Repair the code, and leave the tests as they are."
          allow: "@packages"
          timeout: 20m
      # Codex exits with 0 whether it succeeded or not.
      - run: deltabox exec "$SANDBOX" --timeout 10m -- make test
        env:
          SANDBOX: ${{ steps.agent.outputs.sandbox }}
      - uses: actions/upload-artifact@v4
        with:
          name: repair
          path: ${{ steps.agent.outputs.patch }}
