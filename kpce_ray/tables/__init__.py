"""Readers of users' tables and dumps, and joins on disk."""
