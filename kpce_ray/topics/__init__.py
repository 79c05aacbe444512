"""Groups of a graph's concepts, which prompt the extractor."""
