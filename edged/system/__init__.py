"""Operating-system services: files, logging, sd_notify and board facts."""
