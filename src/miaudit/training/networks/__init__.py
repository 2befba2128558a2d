"""Architectures, a file for each kind."""
