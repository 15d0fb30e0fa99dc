"""Image types, decoding, scaling and geometry."""
