"""Label-only access: the oracle, model extraction, and distances to the boundary."""
