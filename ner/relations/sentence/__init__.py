"""Relations between two mentions in one sentence."""
