"""One version for extraction, format and verifier. Raise it with any change to a verdict."""

SCORING_VERSION = 5
