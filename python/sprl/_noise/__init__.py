"""Noise models: the chance of each given label, for each true label and row."""
