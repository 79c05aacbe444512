"""The one extraction path: window, batch, run, decode."""
