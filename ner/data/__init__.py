"""Documents, and the readers and writers of their formats. Nothing here imports torch.

`corpora.read_corpus` finds a source, `paths` picks its files, and the readers in `formats` turn each into documents.
"""
