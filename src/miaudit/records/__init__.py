"""The records that a user brings, read as their model takes them."""
