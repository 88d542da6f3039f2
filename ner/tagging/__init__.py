"""Named-entity tagging. Start at train.py."""
