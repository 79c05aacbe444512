"""Local disk and S3 behind one set of operations."""
