"""The one reader of answers that stand in prose."""
