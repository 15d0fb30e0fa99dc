"""Learners, site calibration and ONNX export."""
