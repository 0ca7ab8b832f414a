"""Sanitization of user-supplied text for terminals and plots."""


def to_printable(text: str, max_length: int | None = None) -> str:
    """Return `text` as one line of at most `max_length` characters, with control characters escaped."""
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(text.split()))
    return line if max_length is None or len(line) <= max_length else line[: max_length - 3] + "..."
