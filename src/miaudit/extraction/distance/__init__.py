"""Ways to measure how far a record lies from a decision boundary."""
