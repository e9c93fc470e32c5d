"""The fitted model, its audit and its file."""
