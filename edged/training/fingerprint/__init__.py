"""Training a fingerprint model for one sensor."""
