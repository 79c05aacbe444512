"""`kpce taxonomy`: the concepts that pre-training predicts."""
