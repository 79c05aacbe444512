"""ConcEPT's downstream tasks (section 4), one to a module."""
