"""From a file's bytes to its rows. `reading.read_rows` is the entry point."""
