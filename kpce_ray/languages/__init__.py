"""Language-specific text handling: words, sentences, singular forms, head nouns and grammars."""
