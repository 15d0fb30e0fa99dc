"""The exceptions that are reported to users."""


class EdgedError(Exception):
    """Invalid input or a missing dependency. The message is one line that names the cause."""


class SourceError(EdgedError):
    """A source cannot be opened, or stopped delivering frames. The message has no password."""
