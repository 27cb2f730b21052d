"""Making, storing and checking splits of a source."""
