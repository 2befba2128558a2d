"""Membership from the sums over training records that tree ensembles store in their leaves."""
