"""Settings of data, recipes and outputs: their defaults and their validation."""
