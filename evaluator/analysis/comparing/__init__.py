"""Runs held against each other: comparisons, tables, steps and the gate."""
