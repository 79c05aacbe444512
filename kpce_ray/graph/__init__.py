"""From an output to the graph: review, link, export."""
