"""`kpce review` and `kpce calibrate`."""
