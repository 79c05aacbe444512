"""Runs the features' work on Ray. No other package imports Ray."""
