"""Readers of the named data sets, in their published layouts."""
