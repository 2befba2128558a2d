"""Attacks on a language model's signals for each token."""
