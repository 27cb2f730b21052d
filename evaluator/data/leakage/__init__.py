"""Finding held-out problems, and their twins, in other text."""
