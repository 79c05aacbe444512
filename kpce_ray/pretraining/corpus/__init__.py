"""`kpce corpus`: entity-linked, tokenised text."""
