"""Trains the concept head: chooses its classes, fits it with the extractor, and measures what it can promise."""
