"""Verdicts, messages, topics and signatures. Imports no numpy."""
