"""OTLP/gRPC and the agent stream over gRPC. Messages stay bytes, for the same handlers as HTTP."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import grpc
from grpc.aio import ServicerContext

from pilothouse.ingest.intake import MAX_REQUEST_BYTES
from pilothouse.model.roles import Right
from pilothouse.otlp.problems import BadRequest
from pilothouse.relay.asgi import bearer
from pilothouse.server.access.denied import Denied
from pilothouse.server.exports import EXPORTS, Export
from pilothouse.server.identity import Caller
from pilothouse.server.services import Services
from pilothouse.store.errors import CannotOpen, Unavailable

_REFUSALS = {401: grpc.StatusCode.UNAUTHENTICATED, 403: grpc.StatusCode.PERMISSION_DENIED}
_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    # Otherwise a second server would share the port, and each get half the spans.
    ("grpc.so_reuseport", 0),
]


@asynccontextmanager
async def listening(services: Services, port: int) -> AsyncGenerator[None]:
    server = grpc.aio.server(options=_OPTIONS)
    methods: dict[str, dict[str, grpc.RpcMethodHandler[bytes, bytes]]] = {
        export.grpc_service: {
            "Export": grpc.stream_unary_rpc_method_handler(partial(_export, services, export))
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
        server.add_insecure_port(services.settings.own_address(port).target)
    except RuntimeError as error:
        raise CannotOpen(f"Port {port} is in use. Choose another with --grpc-port.") from error
    await server.start()
    try:
        yield
    finally:
        await server.stop(grace=0.5)


async def _export(
    services: Services,
    export: Export,
    bodies: AsyncIterator[bytes],
    context: ServicerContext[bytes, bytes],
) -> bytes:
    async with _call(services, context):
        with services.intake.holding() as hold:
            # Taken as a stream of one, so that nothing is read from a stranger.
            body = await anext(bodies, b"")
            hold(len(body))
            return (await export.handle(services.intake, body, False)).SerializeToString()


async def _connect(
    services: Services, frames: AsyncIterator[bytes], context: ServicerContext[bytes, bytes]
) -> None:
    async with _call(services, context) as caller, services.keyring.holding(caller):
        await services.agents.serve(frames, context.write, caller)


@asynccontextmanager
async def _call(
    services: Services, context: ServicerContext[bytes, bytes]
) -> AsyncGenerator[Caller]:
    """Checks the token, and turns a refusal in the block into the call's status."""
    metadata = {name: str(value) for name, value in context.invocation_metadata() or ()}
    try:
        caller = await services.keyring.identify(bearer(metadata))
        caller.require(Right.SEND)
        yield caller
    except Denied as error:
        await context.abort(_REFUSALS[error.status], str(error))
    except BadRequest as error:
        await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
    except Unavailable as error:
        await context.abort(grpc.StatusCode.UNAVAILABLE, str(error))
