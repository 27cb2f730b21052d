"""Evaluating expressions, exactly or in ball arithmetic."""
