"""One fit loop over interchangeable engines."""
