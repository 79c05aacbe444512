"""`kpce train`: KPCE's topic classifier and extractor."""
