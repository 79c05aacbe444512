"""Finds where each abstract states its entity's concepts, for training."""
