"""`kpce link`: matches concepts to the graph's classes."""
