"""`edged demo`: a simulated scene and a broker to show it through."""
