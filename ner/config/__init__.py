"""The settings of a run: their sections, their checks, and reading them."""
