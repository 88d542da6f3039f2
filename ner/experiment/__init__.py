"""From a config to data, a model, a run folder and results."""
