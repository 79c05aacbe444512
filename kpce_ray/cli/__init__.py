"""Arguments in; progress and summaries out."""
