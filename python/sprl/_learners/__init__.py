"""Learners: each fits scores to evidence about the labels, and gives held-out scores."""
