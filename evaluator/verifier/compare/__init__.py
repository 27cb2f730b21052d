"""Deciding whether two typed values are equal."""
