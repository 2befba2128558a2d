"""What a model's outputs mean: their signal, their loss and their utility. A file for each task."""
