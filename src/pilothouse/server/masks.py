"""Keeps a replica from storing what the others mask: each masks only what passes through it."""

from hashlib import scrypt

from pilothouse.server.notices import LIFE_SECONDS, Notices
from pilothouse.server.settings import Settings
from pilothouse.store.errors import CannotOpen

_NO_CONTENT = "--no-content"


def agree_on_masks(settings: Settings, notices: Notices) -> None:
    """Raises `CannotOpen` if a running replica masks more. So a mask can be rolled out."""
    ours = list(map(_digest, settings.mask_patterns))
    if not settings.capture_content:
        ours.append(_NO_CONTENT)
    if lacking := set(notices.of_others("masks")).difference(ours):
        option = _NO_CONTENT if _NO_CONTENT in lacking else "a --mask"
        raise CannotOpen(
            f"A running replica has {option} that this one lacks, so this one would store what it "
            f"hides. Add it here. To drop it, stop every replica and wait {LIFE_SECONDS} s."
        )
    notices.post("masks", lambda: ours)


def _digest(pattern: str) -> str:
    """A slow one, since a pattern may be the very password that it hides."""
    return scrypt(pattern.encode(), salt=b"pilothouse mask", n=2**14, r=8, p=1).hex()
