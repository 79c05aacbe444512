"""`kpce export`: files for a graph to load."""
