"""Joins contract, data, engine, scoring and store."""
