"""Named-entity tagging: a tag for each word."""
