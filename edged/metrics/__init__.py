"""Error rates as ISO/IEC 30107-3 defines them."""
