"""Relations: a label for each ordered pair of entities, from the vectors of their sentence's words."""
