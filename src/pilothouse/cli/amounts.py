"""Options that take a number with a unit, such as `30d` or `10GB`."""

import re

from pilothouse.model.errors import UsageError

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
BYTES = {"kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12, "mib": 2**20, "gib": 2**30}
AMOUNT = re.compile(r"\s*(\d{1,15}(?:\.\d+)?) *([a-z]+)\s*", re.IGNORECASE)


def amount(option: str, text: str | None, units: dict[str, int], example: str) -> float | None:
    if text is None:
        return None
    parts = AMOUNT.fullmatch(text)
    # 6M could be minutes or months, and the wrong guess deletes data.
    if not parts or parts[2] == "M" or float(parts[1]) * units.get(parts[2].lower(), 0) < 1:
        raise UsageError(
            f"{option} takes an amount such as {example}, not {text!r}. Units: {', '.join(units)}."
        )
    return float(parts[1]) * units[parts[2].lower()]
