"""Labels from a language model. `job.py` has the steps of `ner label`, and is the place to start reading."""
