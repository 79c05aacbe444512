"""One function for each command. Each returns a typed result, logs through `logging`, and prints nothing."""
