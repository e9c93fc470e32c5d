"""Turns what users hold into checked arrays. Nothing here modifies its arguments."""
