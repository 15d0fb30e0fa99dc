"""Recordings, and the directory layouts of datasets."""
