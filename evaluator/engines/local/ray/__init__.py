"""Engines as Ray actors. The driver keeps the methods, the scoring and the disk."""
