"""`relations.scope: document`: which mentions are one entity, and the facts between entities across an article."""
