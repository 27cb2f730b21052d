"""Models that run on our own hardware: the tokenizer, sizing, and the backends in their worker processes."""
