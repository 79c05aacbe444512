"""The benchmarks of ConcEPT's section 4, as their makers publish them, and builders for those that nobody does."""
