"""`edged bench`, and the peers and reference implementations that it compares edged with."""
