"""Attacks in which each of the attacker's models serves in turn as the shadow."""
