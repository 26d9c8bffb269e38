"""One run: a relay, the standing peers, and the orchestrator between them."""

import asyncio
import os
import sys
import tempfile
import webbrowser
from argparse import Namespace
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from uuid import uuid4

import aiohttp
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import pilothouse
from pilothouse.otel import LiveSpanProcessor
from team.config import Script, Spec
from team.crew import Child, Relay, started
from team.orchestrator import NAME, Orchestrator
from team.record import Record

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


async def build(spec: Spec, script: Script, options: Namespace) -> bool:
    """Whether the site was delivered."""
    exporting = not options.server and any(map(os.environ.get, _ENDPOINTS))
    session_id = f"microsite-{uuid4().hex[:12]}"
    async with AsyncExitStack() as stack:
        url = options.server or await _start_relay(stack, alone=exporting)
        page = f"{url}/sessions/{session_id}"
        print(f"Exporting session {session_id}" if exporting else f"Watch at {page}", flush=True)
        if not (exporting or options.no_browser):
            await asyncio.to_thread(webbrowser.open, page)
        outcome = await _choreograph(url, session_id, spec, script, options, exporting=exporting)
        if outcome.success:
            print(f"The site is at {(options.dist / 'index.html').as_uri()}", flush=True)
        else:
            print(f"Nothing was deployed. {outcome.reason}", file=sys.stderr)
        if not (exporting or options.server or options.exit):
            print("The console stays up until Ctrl-C.", flush=True)
            with suppress(asyncio.CancelledError):
                await asyncio.Future()
        return outcome.success


async def _start_relay(stack: AsyncExitStack, *, alone: bool) -> str:
    command = ["relay"]
    if not alone:
        data = stack.enter_context(tempfile.TemporaryDirectory(prefix="microsite-"))
        command = ["serve", "--data", data, "--no-browser"]
    return (await stack.enter_async_context(started("pilothouse", *command, "--port", "0"))).url


async def _choreograph(
    url: str, session_id: str, spec: Spec, script: Script, options: Namespace, *, exporting: bool
) -> pilothouse.ExecutionOutcome:
    steps = {s.task_id: s.model_dump() | {"step": n} for n, s in enumerate(script.steps, 1)}
    brief = {"spec": spec.model_dump(), "pace": options.pace, "dist": str(options.dist)}
    token, sinks = os.environ.get("PILOTHOUSE_TOKEN"), []

    def hire(task_id: str) -> AbstractAsyncContextManager[Child]:
        step = steps[task_id]
        return relay.hired(step["actor"], "worker", brief | {"step": step}, step["specialization"])

    async with AsyncExitStack() as stack:
        provider = TracerProvider(resource=Resource.create({"service.name": NAME}))
        if exporting:
            provider.add_span_processor(_exporter())
        else:
            client = pilothouse.Client(NAME, server_addr=url, token=token)
            stack.callback(client.close)
            provider.add_span_processor(LiveSpanProcessor(client))
            # The run's events give the console its plan. The spans are the orchestrator's own.
            sinks.append(pilothouse.ConsoleSink(client, spans=False))
        stack.callback(provider.shutdown)

        # No deadline: the relay has its own, and holds a message for as long as a pause lasts.
        http = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout())
        relay = Relay(await stack.enter_async_context(http), url, token)
        own_token = await stack.enter_async_context(relay.registered(NAME, NAME))
        staff = {"planner": {"steps": [*steps.values()]}, "validator": brief, "deployer": brief}
        for role, told in staff.items():
            await stack.enter_async_context(relay.hired(role, role, told))

        tracer, record = provider.get_tracer("microsite"), Record(options.freeze_time)
        orchestrator = Orchestrator(relay, own_token, session_id, tracer, record, hire)
        return await orchestrator.run(f"Build the {spec.project.name} microsite", sinks)


def _exporter() -> SpanProcessor:
    if os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL") == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
    else:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    return BatchSpanProcessor(OTLPSpanExporter())
