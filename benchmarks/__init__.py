"""ner-lab beside transformers and seqeval. Run `python -m benchmarks --help` from the repository's root."""
