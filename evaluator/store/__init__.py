"""The Parquet schema and the run folder."""
