"""Reads OBO, OWL and SKOS into statements, and settles what those say of each term."""
