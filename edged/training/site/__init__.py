"""Site calibration: features, linear heads, validation and the format 2 model."""
