"""Showing figures to a person."""
