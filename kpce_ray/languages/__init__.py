"""Words, sentences, singulars, heads and grammars, for each language."""
