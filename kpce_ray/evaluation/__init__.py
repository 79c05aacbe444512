"""How good the edges are: calibration, scores, bias, and their report."""
