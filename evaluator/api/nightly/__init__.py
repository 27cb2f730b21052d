"""The nightly job: run, replay, gate and report. docs/nightly.md describes it."""
