"""Readers for Wikimedia's dump formats."""
