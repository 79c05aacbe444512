"""`kpce import`: converts downloaded dumps into the entity table."""
