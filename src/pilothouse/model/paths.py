"""An id as one segment of a URL's path."""

from urllib.parse import quote, unquote

# Browsers and proxies read these as steps, even when percent-encoded. So they get an "=" in
# front, which in any other id is encoded.
_STEPS = (".", "..")


def to_segment(id: str) -> str:
    return f"={id}" if id in _STEPS else quote(id, safe="")


def from_segment(segment: str) -> str:
    return segment[1:] if segment[:1] == "=" and segment[1:] in _STEPS else unquote(segment)
