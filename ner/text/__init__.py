"""Documents and their spans, tag schemes, and how raw text is divided into sentences and words."""
