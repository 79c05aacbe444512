"""The model folder, and the code that extracts concepts from text with it. This package does not need Ray."""
