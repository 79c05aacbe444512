"""What reviewers decided, and which graph it belongs to."""
