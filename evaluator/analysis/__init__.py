"""Figures, each a polars query over stored rows."""
