"""Topics: groups of a graph's concepts, whose names are used to prompt the extractor."""
