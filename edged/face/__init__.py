"""Face liveness: detection, tracking, quality, scorers, fusion and the vote."""
