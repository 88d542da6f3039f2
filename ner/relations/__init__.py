"""Relations: a tagger, and labels for each ordered pair of the entities that it finds. Start at task.py."""
