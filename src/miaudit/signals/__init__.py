"""Querying models, and the score tables that keep their answers."""
