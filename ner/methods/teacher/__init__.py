"""Learning from a teacher, which is a tagger or a term list. Start at recipe.py."""
