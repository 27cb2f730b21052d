"""Finding the answer in an output, without seeing the reference."""
