"""Wikimedia's dumps, as users download them."""
