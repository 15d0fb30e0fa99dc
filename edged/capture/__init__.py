"""Frame sources, and the capture thread that reads them."""
