"""Gives entities the ids of a vocabulary. Only model.py and task.py need torch."""
