"""Querying models, and the score tables that keep the results."""
