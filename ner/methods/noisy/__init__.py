"""Training on labels that are not to be trusted: those of a model, a crowd or a term list."""
