"""Ways to measure how far a record lies from a decision boundary."""

RANDOM_GOALS = 200  # random inputs, among which a search finds points beyond the boundary
