"""Documents, and the readers and writers of their formats. Nothing here imports torch."""
