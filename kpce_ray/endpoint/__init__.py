"""The HTTP interface, over any function that extracts."""
