"""The HTTP interface, which can serve any extraction function."""
