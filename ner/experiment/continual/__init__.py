"""Continual learning: stages around the one loop."""
