"""The tables that `kpce complete` writes, their folder and their report."""
