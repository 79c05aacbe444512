"""What is trained and run, as plain callables that know nothing of Ray."""
