"""The machine, and the engine settings that fit it."""
