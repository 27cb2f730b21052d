"""From an answer's text to tokens."""
