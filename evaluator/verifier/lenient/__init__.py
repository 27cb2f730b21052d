"""The optional rules of `scoring.tolerance` and `scoring.generous`."""
