"""Notebook cell ordering: where each markdown cell belongs among the code cells. Start at task.py."""
