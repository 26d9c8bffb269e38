"""One way to print a measured figure beside its target."""

import statistics
from collections.abc import Sequence


def figure(
    name: str,
    value: float,
    unit: str,
    *,
    at_most: float | None = None,
    at_least: float | None = None,
) -> None:
    """Print one line. A figure with no target is there for comparison."""
    verdict = ""
    if at_most is not None:
        verdict = f"at most {at_most:,g}: {'met' if value <= at_most else 'MISSED'}"
    if at_least is not None:
        verdict = f"at least {at_least:,g}: {'met' if value >= at_least else 'MISSED'}"
    shown = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    print(f"{name:<62} {shown:>9} {unit:<8} {verdict}".rstrip(), flush=True)


def p95(samples: Sequence[float]) -> float:
    return statistics.quantiles(samples, n=20, method="inclusive")[-1]
