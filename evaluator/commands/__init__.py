"""The commands other than `run` that need a plan, an engine or a writer."""
