"""Scores, their intervals and the tests between them."""
