"""From an output to a verdict: extraction, format and verification."""
