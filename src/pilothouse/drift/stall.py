"""Silence. Whoever has a clock notices it; this is what they report."""

from pilothouse.model.drift import DriftKind, Finding, Severity

#: Seconds. A model that reasons at length can take several minutes over one reply.
STALL_AFTER = 300.0


def stall(seconds: float, *, agent: str = "", waiting_on: str = "", span_id: str = "") -> Finding:
    """Nothing has happened for this long, with `waiting_on` still running."""
    still = f"; {waiting_on} is still running" if waiting_on else ""
    return Finding(
        kind=DriftKind.STALL,
        severity=Severity.WARNING,
        detail=f"Nothing has finished for {round(seconds, 1):g} s{still}.",
        agent=agent,
        span_ids=(span_id,) if span_id else (),
    )
