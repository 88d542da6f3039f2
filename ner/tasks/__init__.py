"""Each task brings its own examples, head, loss and decoding."""
