"""ConcEPT's head in the main job: predicts which of the graph's own classes an entity is in."""
