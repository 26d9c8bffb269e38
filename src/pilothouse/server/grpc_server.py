"""OTLP/gRPC and the agent stream over gRPC. Messages stay bytes, for the same handlers as HTTP."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import grpc
from grpc.aio import ServicerContext

from pilothouse.ingest.intake import MAX_REQUEST_BYTES
from pilothouse.otlp.problems import BadRequest
from pilothouse.server.exports import EXPORTS, Export
from pilothouse.server.services import Services
from pilothouse.server.settings import HOST
from pilothouse.store.errors import CannotOpen, Unavailable

_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    # Otherwise a second server would share the port, and each get half the spans.
    ("grpc.so_reuseport", 0),
]


@asynccontextmanager
async def listening(services: Services, port: int) -> AsyncIterator[None]:
    server = grpc.aio.server(options=_OPTIONS)
    methods: dict[str, dict[str, grpc.RpcMethodHandler[bytes, bytes]]] = {
        export.grpc_service: {
            "Export": grpc.unary_unary_rpc_method_handler(partial(_export, services, export))
        }
        for export in EXPORTS
    }
    methods["pilothouse.v1.Agent"] = {
        "Connect": grpc.stream_stream_rpc_method_handler(partial(_connect, services))
    }
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(*service) for service in methods.items()]
    )
    try:
        server.add_insecure_port(f"{HOST}:{port}")
    except RuntimeError as error:
        raise CannotOpen(f"Port {port} is in use. Choose another with --grpc-port.") from error
    await server.start()
    try:
        yield
    finally:
        await server.stop(grace=0.5)


async def _export(
    services: Services, export: Export, body: bytes, context: ServicerContext[bytes, bytes]
) -> bytes:
    try:
        with services.intake.holding() as hold:
            hold(len(body))
            return (await export.handle(services.intake, body, False)).SerializeToString()
    except BadRequest as error:
        await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
    except Unavailable as error:
        await context.abort(grpc.StatusCode.UNAVAILABLE, str(error))


async def _connect(
    services: Services, frames: AsyncIterator[bytes], context: ServicerContext[bytes, bytes]
) -> None:
    try:
        await services.agents.serve(frames, context.write)
    except BadRequest as error:
        await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
