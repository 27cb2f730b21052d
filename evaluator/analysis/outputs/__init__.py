"""The figures that need the text of stored outputs."""
