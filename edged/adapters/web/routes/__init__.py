"""The HTTP API, one module per subject. Handler docstrings are published in the OpenAPI file."""
