"""Readers, distant labels, topics and the output tables."""
