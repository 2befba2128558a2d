"""Membership attacks, a file each. None can see the target's membership."""
