"""Results as people read them: terminal text, tables, plots and HTML."""
