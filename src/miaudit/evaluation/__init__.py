"""Comparing an attack's scores with the truth."""
