"""The history: an SQLite log of answers, attacks, faults, and model and settings changes."""
