"""Gives entities the ids of a vocabulary. A plain vocabulary needs no torch; only the learnt linker does."""
