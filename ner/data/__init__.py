"""Reads sources into documents, and selects, divides and summarises them. Nothing here imports torch.

`corpora.read_corpus` finds a source, `paths` picks its files, and the readers in `formats` turn each into documents.
"""
