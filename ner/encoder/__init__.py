"""A hand-written transformer encoder, its checkpoints and its tokenizer."""
