"""Comparing an attack's scores with the target's membership."""
