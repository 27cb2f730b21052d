"""The contract: one TOML file that fixes every rule of an evaluation."""
