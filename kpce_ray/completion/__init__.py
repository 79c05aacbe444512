"""`kpce complete`: runs a model over every entity."""
