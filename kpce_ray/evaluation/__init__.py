"""`kpce evaluate`: scores, concept bias and ablations."""
