"""The knowledge graph: merging mentions into nodes, and writing it as a file or a page. Start at build.py."""
