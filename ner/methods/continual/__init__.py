"""Continual learning: stages around the one loop. Start at recipe.py."""
