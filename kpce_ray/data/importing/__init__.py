"""From downloads to the entity table."""
