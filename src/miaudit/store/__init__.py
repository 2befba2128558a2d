"""The checksummed store, and the keys that name its entries."""
