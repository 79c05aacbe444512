"""A model folder and the one path from text to concepts. It needs no Ray."""
