"""Engines. `interface` is all that the runner knows of them."""
