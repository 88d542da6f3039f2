"""Strict scores, their intervals, kinds of error and comparisons. Nothing here imports torch."""
