"""Outputs that other tools made, read into a run."""
