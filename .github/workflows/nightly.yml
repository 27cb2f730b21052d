# Never on a pull request: that would run a stranger's code on the runner.
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: Contracts whose newest run becomes the baseline first, with spaces between
        default: ""

permissions:
  contents: read

concurrency:
  group: nightly
  cancel-in-progress: false

jobs:
  nightly:
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
          clean: false # keeps .venv
      - name: Keep the history and the model cache outside the checkout
        run: |
          {
            echo "HISTORY=$HOME/evaluator-nightly/history"
            echo "HF_HOME=$HOME/evaluator-nightly/models"
          } >> "$GITHUB_ENV"
          rm -f "$HOME/evaluator-nightly/history/summary.md"
          touch "$RUNNER_TEMP/started"
      - run: make setup ENGINE=gpu
      - name: Accept new baselines
        if: inputs.accept != ''
        env:
          ACCEPT: ${{ inputs.accept }}
        run: |
          read -ra names <<< "$ACCEPT"
          .venv/bin/evaluator nightly accept --history "$HISTORY" -- "${names[@]}"
      - name: Run, replay and gate
        timeout-minutes: 160 # leaves time for the upload
        run: .venv/bin/evaluator nightly run --history "$HISTORY" --device cuda
      - name: Gather tonight's results
        if: always()
        run: |
          mkdir -p "$RUNNER_TEMP/tonight"
          if [ -f "$HISTORY/summary.md" ]; then cat "$HISTORY/summary.md" >> "$GITHUB_STEP_SUMMARY"; fi
          cd "$HISTORY"
          find . -type f -newer "$RUNNER_TEMP/started" -exec cp --parents {} "$RUNNER_TEMP/tonight" \;
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: nightly-${{ github.run_id }}-${{ github.run_attempt }}
          path: ${{ runner.temp }}/tonight
