"""The compiled core, and helpers that know nothing of labels."""
