"""The verdict on an extracted answer."""
