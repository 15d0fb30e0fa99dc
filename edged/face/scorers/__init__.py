"""Scorers: a frame and a face in, the log-odds of live out."""
