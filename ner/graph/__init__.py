"""From documents with entities and relations to a knowledge graph."""
