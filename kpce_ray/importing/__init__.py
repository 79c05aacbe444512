"""`kpce import`: from downloads to the entity table."""
