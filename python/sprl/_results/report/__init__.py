"""One HTML page on the labels, for a reader who will never run Python."""
