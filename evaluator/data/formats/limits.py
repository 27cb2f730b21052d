"""How large input may be. Each limit is far above real use, and docs/problems.md states them."""

PROBLEM_FILE_BYTES = 1 << 30  # Problems are held in memory,
STREAMED_FILE_BYTES = 16 << 30  # and outputs and training files are not.
ENCODING_SAMPLE_BYTES = 64 << 20  # A larger file's encoding is told from this much of it.
ROW_CHARACTERS = 64 << 20
FIELD_CHARACTERS = 1_000_000
NESTING = 100
