"""Turning prompts into tokens, with vLLM or transformers. Both are imported only when used."""
