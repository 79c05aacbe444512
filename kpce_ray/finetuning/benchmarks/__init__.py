"""Readers for the published benchmarks of ConcEPT's section 4, and builders for the unpublished ones."""
