"""Everyone but the agents: an approver, an operator, viewers, and an OpenTelemetry exporter."""

import asyncio
import random
from contextlib import suppress
from typing import Any

import aiohttp
import orjson
from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException

from bench.otlp_load import Generator, batches
from bench.soak.books import Books, Key, records_in, span_keys
from tests.support.server import PROTOBUF, session_path


class People:
    """Each method does one round. Call it again and again."""

    def __init__(self, http: aiohttp.ClientSession, wire: str, books: Books, seed: int) -> None:
        self._http, self._wire, self._books = http, wire, books
        self._random = random.Random(seed)
        self._load = batches(Generator(seed).spans(2**60), 100)

    async def export(self) -> None:
        body = next(self._load).body
        self._books.sent.update(records := records_in(body))
        status, _ = await self._call("/v1/traces", data=body, headers={"Content-Type": PROTOBUF})
        if status == 200:
            self._books.acknowledge(records)
        await asyncio.sleep(0.5)

    async def approve(self) -> None:
        _, pending = await self._call("/api/v1/approvals?state=pending")
        for approval in pending["items"]:
            decision = "approve" if self._random.random() < 0.7 else "reject"
            path = f"/api/v1/approvals/{approval['id']}"
            status, _ = await self._call(path, json={"decision": decision})
            self._books.approved[approval["arguments"]["text"]] += (
                status < 300 and decision == "approve"
            )
        await asyncio.sleep(0.2)

    async def operate(self) -> None:
        if session := await self._running():
            kinds = self._random.choice([["pause", "resume"], ["steer"], ["cancel"]])
            for kind in kinds:
                if kind == "cancel":
                    self._books.cancelled.add(session)
                body = {"kind": kind, "note": "Be brief.", "id": self._random.randbytes(8).hex()}
                status, control = await self._call(session_path(session, "/controls"), json=body)
                if status < 300:
                    self._books.controls.append(control)
                await asyncio.sleep(0.2)
        await asyncio.sleep(0.2)

    async def view(self) -> None:
        """Follow a session to its end, taking up from the cursor whenever the line is cut."""
        if not (session := await self._running()):
            return await asyncio.sleep(0.2)
        seen: set[Key] = set()
        cursor = ""
        while True:
            with suppress(OSError, WebSocketException):
                address = f"ws://{self._wire}/api/v1/live?session={session}{cursor}"
                async with connect(address, proxy=None) as socket:
                    async for message in socket:
                        update = orjson.loads(message)
                        cursor, news = f"&cursor={update['cursor']}", update["session"] or {}
                        if news.get("timeline"):
                            seen.update(span_keys(news["timeline"]))
                        status = (news.get("detail") or {}).get("status")
                        if status == "completed":
                            self._books.viewed.append((seen, news["detail"]["span_count"]))
                        if status in ("completed", "failed", "cancelled", "lost"):
                            return None
            await asyncio.sleep(0.1)

    async def _running(self) -> str | None:
        _, found = await self._call("/api/v1/sessions?status=running&limit=50")
        tickets = [each["id"] for each in found["items"] if each["id"].startswith("ticket")]
        return self._random.choice(tickets) if tickets else None

    async def _call(self, path: str, **options: Any) -> tuple[int, Any]:
        """Repeated until the server has said yes or no, as a careful client would."""
        while True:
            with suppress(aiohttp.ClientError):
                async with self._http.request("POST" if options else "GET", path, **options) as got:
                    body = await got.read()
                    if got.status >= 500 and got.status != 503:
                        raise RuntimeError(f"{path} answered {got.status}: {body!r}")
                    if got.status != 503:
                        return got.status, "json" in got.content_type and orjson.loads(body)
            await asyncio.sleep(0.2)
