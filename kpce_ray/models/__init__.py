"""Networks, and their folders on disk."""
