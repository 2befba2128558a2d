"""Auditing a model that the user trained: the stages in order, in one process."""
