"""`kpce distill`: a faster model that learns from a slower one."""
