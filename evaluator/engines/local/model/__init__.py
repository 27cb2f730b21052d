"""A model's files, config, weights and tokenizer, read without loading it."""
