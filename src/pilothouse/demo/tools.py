"""The team's tools, over the records of a made-up web shop."""

import asyncio
from contextvars import ContextVar

import pilothouse

#: How many times faster than life the demo runs.
speed: ContextVar[float] = ContextVar("speed", default=1)

_P95_MS = {
    "checkout": {"mon": 410, "tue": 1930, "wed": 1980},
    "payments": {"mon": 180, "tue": 185, "wed": 179},
    "inventory": {"mon": 35, "tue": 1460, "wed": 1510},
}
_WIKI = {
    "Inventory service": "Stock lookups have a batch endpoint. Single lookups cost 35 ms each.",
    "Rollback runbook": "A rollback takes about four minutes and needs no migration.",
    "Writing incident reports": "Lead with customer impact. Name the cause, the fix and an owner.",
    "Payments provider": "No incidents this month.",
}


async def _take(seconds: float) -> None:
    await asyncio.sleep(seconds / speed.get())


@pilothouse.tool
async def read_ticket(number: int) -> dict[str, object]:
    await _take(0.6)
    return {"number": number, "title": "Checkout hangs on 'Place order'", "reports": 37}


@pilothouse.tool
async def query_latency(service: str) -> dict[str, int]:
    await _take(1.2 + len(service) / 8)
    return _P95_MS[service]


@pilothouse.tool
async def search_logs(query: str) -> list[str]:
    await _take(1.6)
    return [
        "Tue 14:07 checkout WARN place_order took 1.9 s, trace 7f3a",
        "Tue 14:07 inventory INFO 42 lookups for one cart, trace 7f3a",
    ]


@pilothouse.tool
async def fetch_trace(trace_id: str) -> str:
    await _take(0.9)
    raise LookupError(f"trace {trace_id} is past the 24-hour limit of the live store")


@pilothouse.tool
async def fetch_archived_trace(trace_id: str) -> dict[str, object]:
    await _take(1.8)
    return {"trace": trace_id, "slowest": "inventory.get_stock", "calls": 42, "in_sequence": True}


@pilothouse.tool
async def list_deploys(day: str) -> list[dict[str, str]]:
    await _take(1.1)
    return [{"release": "2.41", "service": "checkout", "at": f"{day} 14:02"}]


@pilothouse.tool
async def read_release_notes(release: str) -> str:
    await _take(1.3)
    raise FileNotFoundError(f"release {release} has no notes")


@pilothouse.tool
async def read_diff(release: str) -> str:
    await _take(2.0)
    return "- stock = inventory.get_many(cart)\n+ stock = [inventory.get_stock(i) for i in cart]"


@pilothouse.tool
async def search_wiki(query: str) -> dict[str, str]:
    await _take(1.4)
    words = {word for word in query.lower().split() if len(word) > 3}
    return {
        title: text
        for title, text in _WIKI.items()
        if words & set(f"{title} {text}".lower().split())
    }


@pilothouse.tool(approval=True)
async def send_report(to: str, subject: str, body: str) -> str:
    await _take(0.8)
    return f"Nothing leaves the demo, but this would have gone to {to}."


TOOLS = {
    tool.__name__: tool
    for tool in (
        read_ticket,
        query_latency,
        search_logs,
        fetch_trace,
        fetch_archived_trace,
        list_deploys,
        read_release_notes,
        read_diff,
        search_wiki,
        send_report,
    )
}
