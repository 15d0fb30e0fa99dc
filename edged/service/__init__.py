"""Camera and scanner workers, and the dispatch of their reports. No transport is imported here."""
